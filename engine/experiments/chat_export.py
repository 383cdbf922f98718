"""A run's questions with their best known answers, as conversations that fine-tuning tools read."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple, cast

import numpy as np

from ...models.llm.hub import Progress
from ...models.settings import LLMSettings
from ...prompts.advice import WAIT, HostPrompt, LogPrompt, NetworkPrompt
from ...prompts.reports import HostLog, HostReport
from ..agents.history import team_views_along, view_at
from ..agents.llm.briefing import Briefing, blaming_the_file
from ..agents.scripted import BuiltInAgent
from ..errors import InputError
from ..games.cage2 import Cage2, as_cage2
from ..protocols import NOTHING, View
from ..store import review
from ..store.reader import RunReader
from ..store.records import Frame, Position
from .questions import Examiner

# Steps are drawn from all over the run, and a question is graded in at most `GRADINGS` of those that raise it.
SAMPLED_STEPS = 500
GRADINGS = 12
# An action must save this much, on average, to be preferred to doing nothing. Each level of urgency saves more.
LEAST_SAVING = 0.02
SAVING_AT_MOST_URGENT = 2.0
# With no planner, so many episodes are played again, besides those with an override.
REPLAYED_EPISODES = 8

Conversation = dict[str, list[dict[str, str]]]


class _Step(NamedTuple):
    frame: Frame
    view: View
    override: int | None


@dataclass
class _Grades:
    """All that is known of the right answer to one question about a host."""

    report: HostLog | HostReport
    savings: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by kind, against waiting
    overrides: Counter[str] = field(default_factory=Counter)
    inside: list[bool] = field(default_factory=list)
    # With no planner: how often a host raised the question, and how often each kind of action was then chosen for it.
    raised: int = 0
    chosen: Counter[str] = field(default_factory=Counter)


class ChatExport:
    """Asks a prompt's questions of a run's steps. An answer is the operator's override, or else the planner's."""

    def __init__(self, run: RunReader, settings: LLMSettings, progress: Progress) -> None:
        if run.header.withheld:
            raise InputError("The answers use the truth, which this run withholds until it ends.")
        self._run, self._progress = run, progress
        self._game = run.header.game
        self._briefing = Briefing(self._game, settings, run.attachments())
        self._overrides = review.overrides(run)
        self.positions = sorted({*self._overrides, *(position for position, *_ in run.sample_steps(SAMPLED_STEPS))})
        # The model's own words are kept wherever they lead to the right answer.
        self._said = {call.given: call for call in run.llm_calls() if call.reading}

    @cached_property
    def _examiner(self) -> Examiner:
        return Examiner(as_cage2(self._game, "The planner"))

    def conversations(self) -> list[Conversation]:
        """Return one conversation for each distinct question. It starts with the prompt's own opening turns."""
        prompt = self._briefing.prompt
        with blaming_the_file():
            answers = self._on_network(prompt) if isinstance(prompt, NetworkPrompt) else self._on_hosts(prompt)
        conversations = []
        for question, answer in answers.items():
            turns = *prompt.turns, ("user", prompt.preamble + question), ("assistant", answer)
            conversations.append({"messages": [{"role": role, "content": text} for role, text in turns]})
        return conversations

    def _steps(self) -> Iterator[_Step]:
        order = random.Random(0).sample(self.positions, len(self.positions))
        for done, position in enumerate(order):
            self._progress("Grading the run's steps", done / len(order))
            if frame := self._run.frame(position):
                yield _Step(frame, view_at(self._run, position), self._overrides.get(position))

    def _on_hosts(self, prompt: LogPrompt | HostPrompt) -> dict[str, str]:
        situations = self._briefing.situations
        questions: dict[int, str] = {}
        grades: dict[str, _Grades] = {}
        for step in self._steps():
            hosts_by_question: dict[str, list[int]] = defaultdict(list)
            for host, situation in enumerate(situations.of(step.view)[0].tolist()):
                if situation not in questions:
                    questions[situation] = prompt.question(situations.report(situation))
                    grades.setdefault(questions[situation], _Grades(situations.report(situation)))
                hosts_by_question[questions[situation]].append(host)
            for question, hosts in hosts_by_question.items():
                self._grade(grades[question], step, hosts)
        return {question: self._answer(prompt, question, known) for question, known in grades.items()}

    def _grade(self, grades: _Grades, step: _Step, hosts: list[int]) -> None:
        """Add what one step shows of a question, given the hosts that raise it there."""
        if step.override is not None and (overridden := self._game.actions[step.override]).host in hosts:
            grades.overrides[overridden.family] += 1
        # Red holds its foothold throughout, and that says nothing about a log.
        hosts = [host for host in hosts if host != self._game.topology.foothold] or hosts
        host = hosts[np.random.default_rng(step.frame.position).integers(len(hosts))]
        grades.inside.append(bool(step.frame.truths[host].access))
        if len(grades.inside) <= GRADINGS:
            offered = zip(self._briefing.kinds, self._briefing.actions(step.view)[0, host].tolist(), strict=True)
            actions = {kind: action for kind, action in offered if action != NOTHING}
            _, (waiting, *regrets) = self._examiner.mark(step.view, [self._game.idle_action, *actions.values()])
            for kind, regret in zip(actions, regrets, strict=True):
                grades.savings[kind].append(waiting - regret)

    def _answer(self, prompt: LogPrompt | HostPrompt, question: str, grades: _Grades) -> str:
        savings = {kind: fmean(each) for kind, each in grades.savings.items()}
        if WAIT in prompt.kinds:
            savings[WAIT] = LEAST_SAVING
        # Many hosts and steps share this question, so an override speaks for them only if it does no harm on average.
        overrides = [kind for kind, _ in grades.overrides.most_common() if savings.get(kind, -1) >= 0]
        kind = overrides[0] if overrides else max(savings, key=savings.__getitem__)
        share = 0.0 if kind == WAIT else np.clip(savings.get(kind, 0) / SAVING_AT_MOST_URGENT, LEAST_SAVING, 1)
        return self._worded(prompt, question, grades, kind, share)

    def _worded(self, prompt: LogPrompt | HostPrompt, question: str, grades: _Grades, kind: str, share: float) -> str:
        """Return a whole answer with this kind of action. `share` places its urgency between 0 and 1."""
        levels = prompt.blanks[-1].words
        level = levels[int(np.ceil(share * (len(levels) - 1)))].strip()
        if isinstance(prompt, HostPrompt):
            return prompt.answer("", (prompt.word_for(kind), level))
        inside = fmean(grades.inside) > 0.5
        reading = "This log usually means an intruder." if inside else "This log does not usually mean an intruder."
        said = self._said.get(question)
        if said and said.reading and said.inside is not None and (said.inside > 0.5) == inside:
            reading = said.reading
        return prompt.worked_answer(cast(HostLog, grades.report), reading, inside, kind, level)

    def _on_network(self, prompt: NetworkPrompt) -> dict[str, str]:
        """Answer each step's question, unless the best action there is one that the prompt does not offer."""
        answers: dict[str, str] = {}
        for _, view, override in self._steps():
            question = prompt.question(self._briefing.networks.report(view, 0))
            if question in answers and override is None:
                continue
            action = self._game.actions[self._examiner.mark(view, [])[0].action if override is None else override]
            kind = WAIT if action.host == NOTHING else action.family
            if kind not in prompt.kinds:
                continue
            label = self._briefing.labels[max(action.host, 0)]
            reading = f"Of all the choices, {action.name(self._briefing.labels)} is expected to lose least."
            said = self._said.get(question)
            if said and said.reading and said.choice == kind and said.raw.endswith(f" {label}"):
                reading = said.reading
            answers[question] = prompt.answer(reading, (prompt.word_for(kind), label)).strip()
        return answers


class ChatExportByRules(ChatExport):
    """For a game with no planner. An answer is what the operator, or else `rules`, most often chose for such a host."""

    def __init__(self, run: RunReader, settings: LLMSettings, progress: Progress) -> None:
        super().__init__(run, settings, progress)
        self._rules = BuiltInAgent(self._game, "rules")
        self._by_agent = [review.overrides(run, agent) for agent in range(len(self._game.agents))]
        overridden = {position for overrides in self._by_agent for position in overrides}
        last_steps = dict(sorted({*self.positions, *overridden}))
        sampled = random.Random(0).sample(list(last_steps), min(REPLAYED_EPISODES, len(last_steps)))
        episodes = sorted({*sampled, *(position.episode for position in overridden)})
        self._ends = [Position(episode, last_steps[episode]) for episode in episodes]
        self.positions = [Position(episode, step + 1) for episode, last in self._ends for step in range(last)]

    def _on_hosts(self, prompt: LogPrompt | HostPrompt) -> dict[str, str]:
        situations = self._briefing.situations
        grades: dict[str, _Grades] = {}

        @cache
        def grades_of(situation: int) -> _Grades:
            report = situations.report(situation)
            return grades.setdefault(prompt.question(report), _Grades(report))

        for done, end in enumerate(self._ends):
            self._progress("Grading the run's steps", done / len(self._ends))
            for view in team_views_along(self._game, self._run.history(end)):
                self._count(Position(end.episode, view.step + 1), view, grades_of)
        answers = {}
        for question, known in grades.items():
            [(kind, times)] = known.chosen.most_common(1) or [(WAIT, 0)]
            answers[question] = self._worded(prompt, question, known, kind, times / known.raised)
        return answers

    def _count(self, position: Position, view: View, grades_of: Callable[[int], _Grades]) -> None:
        """Add what one step shows of each question that it raises."""
        situations, hosts = self._briefing.situations.of(view), self._briefing.logs.hosts(view)
        advised = self._rules.advise(view).argmax(axis=1).tolist()
        choices = np.array([by.get(position, action) for by, action in zip(self._by_agent, advised, strict=True)])
        targets = self._briefing.targets(view, choices)
        frame = None
        for agent, place in np.argwhere(situations != NOTHING).tolist():
            known, host = grades_of(situations[agent, place]), hosts[agent, place]
            choice = self._game.actions[choices[agent]]
            known.raised += 1
            if targets[agent] == host and choice.family in self._briefing.kinds:
                known.chosen[choice.family] += 1
            # A frame is slow to read, so a question's truth is sampled ever more thinly, at each square number.
            if math.isqrt(known.raised) ** 2 == known.raised:
                frame = frame or self._run.frame(position)
                assert frame is not None
                known.inside.append(bool(frame.truths[host].access))


def chat_export(run: RunReader, settings: LLMSettings, progress: Progress) -> ChatExport:
    """Return the export that suits a run's game."""
    return (ChatExport if isinstance(run.header.game, Cage2) else ChatExportByRules)(run, settings, progress)
