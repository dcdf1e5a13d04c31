"""What one skill's job hands over to the next in a batch: the writer, the limits, and the trials that both need."""

from dataclasses import dataclass, field

from optimizer.clients.protocol import Client
from optimizer.trials.journal import COPIED_KIND, Journal
from optimizer.trials.session import Session
from optimizer.trials.supervisor import Supervisor
from optimizer.trials.trial import Trial


@dataclass
class Handover:
    """The runners must spend one after another. Each goes on with the limits and pauses of the one before it."""

    writer: Client | None = None
    journals: list[Journal] = field(default_factory=list)
    supervisors: dict[str, Supervisor] = field(default_factory=dict)
    """The one that looked after each client last, by the client's label."""

    def pass_to(self, supervisor: Supervisor) -> None:
        label = supervisor.client.info.label
        if earlier := self.supervisors.get(label):
            supervisor.follow(earlier)
        self.supervisors[label] = supervisor

    def copy_into(self, journal: Journal, trial: Trial) -> Session | None:
        """Give a journal the session that another skill's job has just paid for, as for a negative that they share.

        A named round takes none, since its trials must be new.
        """
        label = trial.client.info.label
        for other in () if trial.round else self.journals:
            is_comparable = other is not journal and other.model_of(label) == journal.model_of(label)
            if is_comparable and (session := other.find_recent(trial)):
                journal.record(trial.key, label, COPIED_KIND, session, trial.contents_seen(session))
                return session
        return None
