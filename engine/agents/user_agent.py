"""A user's own code as an agent or a teacher."""

import copy
import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import InputError
from ..games import GameSettings
from ..games.cage2 import TITLES, Cage2
from ..games.features import ACTION_SETS, FeatureExtractor, InputKeywords, require_switches
from ..games.given_evidence import require_evidence
from ..games.own_terms import action_counts, own_masks
from ..protocols import Array, Game, View
from ..user_code import blaming, import_attribute
from .agent import Agent, Assessment, Probabilities
from .history import views_before

METHODS = ("advise", "act_batch", "act")
# How many environments are played side by side where each needs a copy of the user's agent.
MOST_COPIES = 32


class UserAgent(Agent):
    """Plays as an object of the user's says, through its method `advise`, `act_batch` or `act`.

    Where the game's original numbers each agent's actions apart, the object is asked for each agent in those terms.
    """

    def __init__(self, game: Game, name: str, source: Any) -> None:
        super().__init__(game)
        self._name, self._source = name, source
        self._copies = [source]
        self._method = next(method for method in METHODS if hasattr(source, method))
        self._answered = False  # code that has answered once was not written for another game
        self._resets = hasattr(source, "reset")
        # One that is given bare observations and can be reset may be keeping notes on its episode.
        self._keeps_notes = getattr(source, "remembers", self._resets and self._method != "advise")
        self.needs_past = self._keeps_notes or self._method == "advise"
        self._one_each = self._keeps_notes and self._method == "act"
        self._evidence_parameter = _parameter(getattr(source, self._method), "evidence")
        self._takes_mask = _parameter(getattr(source, self._method), "action_mask") is not None
        self._takes_agent = _parameter(getattr(source, self._method), "agent") is not None
        self._inputs, self._padded = self._input_keywords()
        self._extractor = FeatureExtractor(game, self._inputs)
        self.explores = getattr(source, "explores", False) is True
        self.reads_evidence = self._method == "advise" or self._inputs.evidence or self._evidence_parameter is not None
        # An imagined observation has no evidence, so code that takes some is not asked about one.
        self.remembers = self._keeps_notes or self._extractor.remembers or self._evidence_parameter is not None
        if self._one_each:
            self.max_envs = MOST_COPIES

    def _input_keywords(self) -> tuple[InputKeywords, bool]:
        """Return the keywords of the environment in which the user's policy was trained, and whether it was padded."""
        keywords, known = getattr(self._source, "env_keywords", {}), (*InputKeywords._fields, "pad_spaces")
        if not isinstance(keywords, Mapping) or not keywords.keys() <= set(known):
            raise InputError(f"{self._name}: env_keywords is a dictionary of any of {', '.join(known)}.")
        if keywords and self._method == "advise":
            raise InputError(f"{self._name}: env_keywords would have no effect, since advise is given the whole view.")
        inputs = dict(keywords)
        padded = inputs.pop("pad_spaces", False)
        try:
            require_switches(pad_spaces=padded)
            return InputKeywords(**inputs).checked(self.game), bool(padded)
        except InputError as error:
            raise InputError(f"{self._name}: env_keywords: {error}") from None

    def start_batch(self, seed: int) -> None:
        self._seed: int | None = seed  # the user's `reset` is called with it when it is next asked

    def catch_up(self, view: View) -> None:
        """If the user's object may be keeping notes, show a fresh copy of it the episode so far."""
        if not self._keeps_notes:
            return
        self._copies = [self._copy_of(self._source)]
        self.start_batch(0)
        # Where each row needs a copy, one goes through the episode, and the others are then copied from it.
        for earlier in views_before(view.only(slice(1)) if self._one_each else view):
            self.assess(earlier)

    def _copy_of(self, source: Any) -> Any:
        cure = "Each episode needs a copy, unless it has act_batch."
        with blaming(f"{self._name} cannot be copied", cure if self._one_each else "The planner needs a copy."):
            return copy.deepcopy(source)

    def _prepare(self, rows: int) -> None:
        """Make a copy for each row if each needs its own, and reset them at the start of a batch."""
        while self._one_each and len(self._copies) < rows:
            self._copies.append(self._copy_of(self._copies[0]))
        if self._seed is not None:
            with blaming(f"{self._name} fails in reset(seed)"):
                for number, source in enumerate(self._copies[:rows] if self._resets else ()):
                    source.reset(self._seed + number)
            self._seed = None

    def _consult(self, view: View) -> Any:
        # Copies, so that the user's code cannot change what the agent sees.
        if self._method == "advise":
            return self._copies[0].advise(view.copy())
        observations, extras = self._shown(view)
        if self._method == "act_batch":
            return self._copies[0].act_batch(observations, **extras)
        sources = self._copies if self._one_each else self._copies * len(view)
        # As in the original, an agent that has lost its host is not asked. Another's answer stands in, and is dropped.
        acting = np.flatnonzero(view.time_step.acting).tolist() if self.game.loses_agents else range(len(view))
        given = {row: self._ask_one(sources[row], view, row, observations, extras) for row in acting}
        stand_in = next(iter(given.values()), self.game.idle_action)
        answers = [given.get(row, stand_in) for row in range(len(view))]
        if isinstance(answers[0], Mapping):
            return {key: [answer[key] for answer in answers] for key in answers[0]}
        return answers

    def _ask_one(self, source: Any, view: View, row: int, observations: Array, extras: dict[str, Array]) -> Any:
        """Ask `act` about one row. Unless it wants the padding, that is taken off and is put back on its answer."""
        game, observation = self.game, observations[row]
        keywords = {name: each[row] for name, each in extras.items()}
        padding = 0
        if game.own_actions is not None and not self._padded:
            agent = view.agents[row]
            count = action_counts(game)[agent]
            padding = game.own_actions.shape[1] - count
            if game.own_sizes and not (self._inputs.memory or self._inputs.evidence):
                observation = observation[: game.own_sizes[agent]]
            if self._takes_mask:
                keywords["action_mask"] = keywords["action_mask"][:count]
        answer = source.act(observation, **keywords)
        if not isinstance(answer, Mapping):
            return _padded(_numbers(answer), padding)
        return {key: _padded(_numbers(part), padding * (key == "probabilities")) for key, part in answer.items()}

    def _shown(self, view: View) -> tuple[Array, dict[str, Array]]:
        """Return what an environment would show each row, and the keywords that the user's method takes beside it."""
        observations, extras = view.observations.copy(), {}
        if self._evidence_parameter is not None and view.evidence is not None:
            extras["evidence"] = view.evidence.copy()
        gives_features = self._inputs.memory or self._inputs.evidence
        if gives_features or self._takes_mask:
            inputs = self._extractor.read(view)
            if gives_features:
                observations = self._extractor.features(inputs)
            if self._takes_mask:
                extras["action_mask"] = self._extractor.allowed(inputs)
        if self._takes_mask and self.game.own_actions is not None:
            extras["action_mask"] = own_masks(self.game, view.agents, self._extractor.actions, extras["action_mask"])
        if self._takes_agent and (self.game.own_actions is not None or self.game.parts):
            extras["agent"] = np.array(self.game.agents, object)[view.agents]
        return observations, extras

    def _cure(self, view: View) -> str:
        """Return the likeliest cure for an error in the user's code."""
        if self._method == "advise" and view.evidence is None and self.game.evidence_fields and self._answered:
            return "This view is an imagined one, with no evidence. To be spared those, set remembers = True."
        if self._answered:
            return ""
        parameters = inspect.signature(getattr(self._source, self._method)).parameters.values()
        if (
            not (self._evidence_parameter or self._takes_mask or self._takes_agent)
            and sum(each.default is each.empty for each in parameters) == 2
        ):
            return "A second parameter is given the evidence only if it is named `evidence`."
        if self._method == "advise":
            return self._other_game()
        return f"If it was trained with `memory` or `evidence`, say so in its env_keywords. {self._other_game()}"

    def assess(self, view: View) -> Assessment:
        rows = len(view)
        if self._inputs.evidence or (
            self._evidence_parameter and self._evidence_parameter.default is inspect.Parameter.empty
        ):
            require_evidence(view, self._name)
        self._prepare(rows)
        with blaming(f"{self._name} fails on {self.game.describe()}", self._cure(view)):
            answer = self._consult(view)
            parts = answer if isinstance(answer, Mapping) else {"probabilities": answer}
            given = {key: _numbers(part) for key, part in parts.items()}
        self._answered = True
        if not {"probabilities"} <= given.keys() <= {"probabilities", "value"}:
            raise InputError(f"{self._name}: a dictionary that it returns has `probabilities`, and may have `value`.")
        values = given.get("value")
        if values is not None and not (
            values.size == rows and values.dtype.kind in "iuf" and np.isfinite(values).all()
        ):
            raise InputError(f"{self._name}: `value` is one finite number for each of {rows} observation(s).")
        probabilities = self._distributions(given["probabilities"], view)
        return Assessment(probabilities, None if values is None else values.astype(np.float32).ravel())

    def _distributions(self, given: Array, view: View) -> Probabilities:
        """Turn each row's action, or its weights, into a distribution over all the game's actions."""
        game, rows, own = self.game, len(view), self.game.own_actions
        # By row, the game's action for each of the user's choices.
        actions = np.tile(self._extractor.actions, (rows, 1)) if own is None else own[view.agents]
        if self._method == "advise" and given.shape == (rows, len(game.actions)):
            actions = np.tile(np.arange(len(game.actions)), (rows, 1))
        count = actions.shape[1]
        if given.shape == (rows,) and given.dtype.kind in "iu" and ((given >= 0) & (given < count)).all():
            return game.certain_of(actions[np.arange(rows), given])
        if given.shape == actions.shape and given.dtype.kind in "biuf":
            totals = given.sum(axis=1, keepdims=True, dtype=np.float64)
            if (given >= 0).all() and (totals > 0).all() and np.isfinite(totals).all():
                # The padding stands for one action several times, so the weights are added up.
                places = actions + len(game.actions) * np.arange(rows)[:, None]
                summed = np.bincount(places.ravel(), (given / totals).ravel(), rows * len(game.actions))
                return summed.reshape(rows, -1).astype(np.float32)
        raise InputError(
            f"{self._name} does not fit {game.describe()}. For each of {rows} observation(s) it must give an "
            f"action from 0 to {count - 1}, or {count} finite weights that are not negative and not all "
            f"zero. {self._misfit(given, actions.shape)}"
        )

    def _misfit(self, given: Array, wanted: tuple[int, ...]) -> str:
        """Say what is wrong with an answer that is neither actions nor weights of the `wanted` shape."""
        if given.dtype.kind not in "biuf":
            return "What it gave is not numbers."
        if given.shape == wanted:
            if (given < 0).any():
                return "It gave negative numbers. If those are logits, return their softmax."
            return "It gave a row that is all zero, or is not finite."
        if given.shape == wanted[:1]:
            if given.dtype.kind not in "iu":
                return f"It gave one {given.dtype} for each, and an action is an integer."
            return f"It gave the action {given.min() if given.min() < 0 else given.max()}. {self._other_game()}"
        gave = f"It gave the shape {list(given.shape)}, not {list(wanted)}."
        for name in ACTION_SETS if self.game.own_actions is None and self._method != "advise" else ():
            with suppress(InputError):  # the game has no such set
                if given.shape == (wanted[0], len(self.game.action_set(name))):
                    return f"{gave} If it was trained with actions='{name}', say so in its env_keywords."
        return f"{gave} {self._other_game()}"

    def _other_game(self) -> str:
        if self.game.own_actions is not None:
            return "It is asked for each agent apart: an observation is one agent's, and not a dictionary."
        if not isinstance(self.game, Cage2):
            return ""
        other = GameSettings(rules="thesis" if self.game.rules == "official" else "official")
        hint = f"If it was written for {TITLES[other.rules]}, add --game {other.option}."
        return f"{hint} There are also cage3 and cage4."

    def episode_state(self) -> dict[str, Any]:
        own = {"_copies": self._copies, "_seed": self._seed} if self._keeps_notes else {}
        return super().episode_state() | own


def import_agent(name: str, game: Game) -> Agent:
    """Import an object that can act, or a class or function that makes one. That is given the game if it asks."""
    source = import_attribute(name)
    wanted = "advise(view), act_batch(observations) or act(observation)"
    if isinstance(source, type) or (callable(source) and not _can_act(source)):
        with blaming(f"{name} could not be made from the game"):
            source = source(game) if inspect.signature(source).parameters else source()
    if not _can_act(source):
        raise InputError(f"{name} has none of {wanted}. Add one.")
    return UserAgent(game, name, source)


def _parameter(method: Any, name: str) -> inspect.Parameter | None:
    try:
        return inspect.signature(method).parameters.get(name)
    except (TypeError, ValueError):  # compiled code may have no signature
        return None


def _numbers(given: Any) -> Array:
    return np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)


def _padded(answer: Array, padding: int) -> Array:
    """Return a list of weights with so many zeros after it. An action stays as it is."""
    return np.pad(answer, (0, padding)) if answer.ndim == 1 and padding else answer


def _can_act(source: object) -> bool:
    return any(hasattr(source, method) for method in METHODS)
