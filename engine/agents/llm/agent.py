"""The language model as an agent or a teacher, and `lookup`, which is its control."""

import numpy as np

from ....models.llm.client import LanguageModel
from ....models.llm.fetch import Progress
from ....models.llm.lookup import Lookup
from ....models.settings import LLMSettings
from ....prompts.advice import HostPrompt, LogPrompt, NetworkPrompt, expected_level
from ....prompts.chat import apply_chat_template
from ....prompts.reports import HostLog
from ... import paths
from ...games.given_evidence import require_evidence
from ...protocols import NOTHING, Game, View
from ...store.records import NO_ATTACHMENTS, Attachments, LLMCall, Reason
from ..agent import Agent, Assessment
from .afterword import Afterword
from .briefing import Briefing, blaming_the_file
from .interview import Interview


class LLMAgent(Agent):
    """Asks a language model, about one host at a time or about the whole network, and weighs its answers."""

    def __init__(
        self, game: Game, settings: LLMSettings, progress: Progress, attachments: Attachments = NO_ATTACHMENTS
    ) -> None:
        super().__init__(game)
        self._temperature = settings.temperature
        self.briefing = Briefing(game, settings, attachments)
        prompt, rationale = self.briefing.prompt, self.briefing.rationale
        self.remembers = prompt.scope != "host" or "Decoy" in prompt.kinds
        self.needs_past = self.deliberates = prompt.scope == "network"
        self.judges_each_host = prompt.scope == "log"
        self.reads_evidence = prompt.reading_tokens > 0
        self.llm = self._connect(settings, progress)
        self.interview = Interview(self.llm, prompt, settings, self.calls, progress)
        self._afterword = rationale and Afterword(self.llm, rationale, self.calls)
        # For a prompt about one host: each situation's log-odds and interest, and its question's key once it is asked.
        # The extra last entry stands for NOTHING, which is -1. It is never asked about, and advises nothing.
        self._odds = np.full((self.briefing.situations.count + 1, len(prompt.kinds)), -np.inf)
        self._interest = np.zeros(len(self._odds))  # any host with entries in its log ranks above any without
        self._interest[NOTHING] = -np.inf
        self._keys = np.zeros(len(self._odds), np.int64)

    def _connect(self, settings: LLMSettings, progress: Progress) -> LanguageModel:
        llm = LanguageModel.connect(settings, paths.cache(), apply_chat_template, progress)
        self.llm_identity = llm.backend.name, llm.backend.sha256
        self.former_sha256 = llm.backend.former_sha256
        return llm

    def assess(self, view: View) -> Assessment:
        prompt = self.briefing.prompt
        if self.reads_evidence:
            require_evidence(view, f"The prompt {prompt.template.origin}")
        with blaming_the_file():
            if isinstance(prompt, NetworkPrompt):
                return self._by_network(prompt, view)
            return self._by_host(prompt, view)

    def _by_host(self, prompt: LogPrompt | HostPrompt, view: View) -> Assessment:
        """Ask about each situation that a host is in for the first time, and combine the answers over the hosts."""
        situations = self.briefing.situations.of(view)
        if (new := (self._keys[situations] == 0) & (situations != NOTHING)).any():
            self._learn(prompt, np.unique(situations[new]).tolist())
        advice = self.briefing.advice(view, self._odds[situations])
        best, hosts = advice.argmax(axis=1), self.briefing.logs.hosts(view)
        places = (hosts == self.briefing.targets(view, best)[:, None]).argmax(axis=1)
        if isinstance(prompt, LogPrompt):  # the reason for doing nothing is the answer on the host of most interest
            places = np.where(best == self.game.idle_action, self._interest[situations].argmax(axis=1), places)
        else:
            places[self.game.action_hosts[best] == NOTHING] = NOTHING
        asked = np.arange(len(view)), places
        subjects = np.where((places == NOTHING) | (situations[asked] == NOTHING), NOTHING, hosts[asked])
        return Assessment(advice, questions=self._keys[situations[asked]], subjects=subjects)

    def _learn(self, prompt: LogPrompt | HostPrompt, situations: list[int]) -> None:
        """Ask about some new situations. If an answer cannot be read, its situation advises nothing."""
        known = self.briefing.situations
        replies = self.interview.ask([prompt.question(known.report(situation)) for situation in situations])
        for situation, (key, filled, _) in zip(situations, replies, strict=True):
            possible = ~np.isin(prompt.kinds, known.rules_out(situation))
            self._odds[situation] = prompt.odds(filled, possible) / self._temperature if filled else -np.inf
            if filled and isinstance(report := known.report(situation), HostLog):
                self._interest[situation] = expected_level(filled["urgency"]) + len(filled["urgency"]) * bool(
                    report.lines
                )
            self._keys[situation] = key

    def _by_network(self, prompt: NetworkPrompt, view: View) -> Assessment:
        """Ask one question about the whole network for each row."""
        networks = self.briefing.networks
        replies = self.interview.ask([prompt.question(networks.report(view, row)) for row in range(len(view))])
        odds = np.empty((len(view), self.game.hosts, len(prompt.kinds)))
        for row, reply in enumerate(replies):
            odds[row] = prompt.odds(reply.filled) / self._temperature if reply.filled else -np.inf
        return Assessment(self.briefing.advice(view, odds), questions=np.array([reply.key for reply in replies]))

    def call_behind(self, assessment: Assessment) -> LLMCall:
        """Return the call behind the first row of an assessment, provided that no log has taken it."""
        assert assessment.questions is not None
        return next(call for call in reversed(self.calls) if call.question == assessment.questions[0])

    def get_ready(self) -> None:
        if self._afterword:
            self._afterword.warm_up()

    def explain(self, action: int, view: View) -> None:
        """Give the model's reading as the rationale. If the prompt asks for none, start writing one."""
        kind, host = self.game.actions[action].kind, self.game.actions[action].host
        if not self._afterword:
            questions = self.assess(view).questions
            assert questions is not None
            reply = self.interview.replies.get(questions[0])
            self._reason = Reason(reply.reading if reply else "This agent is busy, so nothing was asked.", done=True)
        elif host == NOTHING:
            self._reason = Reason("The model chose no action, or none that could be read.", done=True)
        else:
            summaries = self.briefing.summaries
            report = summaries.report(summaries.of(view)[0, host])
            with blaming_the_file():
                self._afterword.start(self.game.host_names[host], report, kind)

    def reason(self) -> Reason | None:
        return (self._afterword and self._afterword.news()) or super().reason()

    def close(self) -> None:
        if self._afterword:
            self._afterword.end()
        self.llm.backend.close()


class LookupAgent(LLMAgent):
    """Plays as the language model would if it copied the answer of its prompt's nearest worked example."""

    def _connect(self, settings: LLMSettings, progress: Progress) -> LanguageModel:
        self.briefing.require_examples()
        return LanguageModel(Lookup(), batch=settings.batch)

    def get_ready(self) -> None:
        """A lookup writes nothing, so it has nothing to warm up."""

    def explain(self, action: int, view: View) -> None:
        if self._afterword:
            self._reason = Reason("This is the answer of the prompt's nearest worked example.", done=True)
        else:
            super().explain(action, view)
