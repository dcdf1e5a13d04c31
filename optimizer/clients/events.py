"""The common events that every client's trace is turned into."""

from dataclasses import dataclass
from typing import Literal

LoadEvidence = Literal["skill_tool", "activation_event", "file_read", "attempted", "reported", "estimate"]

ActionKind = Literal[
    "work",  # reading, searching, running a command and the like
    "prepare",  # fetching a tool, planning or pausing, which says nothing of how the agent means to work
    "write",  # an attempt to change a file
    "delegate",  # handing the task to a subagent
]

FailureKind = Literal[
    "auth",  # not logged in, or a bad key
    "rate_limit",  # 429, 529 or a spent quota: every worker slows down
    "rejected",  # the service refused the request, as for an unknown model: a retry would not help
    "refusal",  # the model, or a filter before it, declined to answer: a retry would not help
    "no_tools",  # the server or the model cannot call tools, so it cannot load a skill
    "no_credit",  # the account has to be paid for: waiting would not help
    "too_long",  # the prompt does not fit in the model's context
    "unsafe",  # the client could not be made harmless or be confined
    "limit",  # the session was stopped here, at `--max-cost` or before paid overage
    "server",
    "timeout",
    "crash",
    "model_switched",
    "unrecognised",
]

LONGEST_PAUSE = 120
"""The most seconds that are waited before a retry, unless the user has asked to `--wait`."""

_NEXT_STEPS = {
    "rate limit": "Run the same command again once the limit has lifted, or with --wait, or with fewer --jobs.",
    "refusal": "The model declined, and would again. Reword the request or the skill, or use another model.",
    "timeout": "Check the connection, or raise --timeout, and run the same command again to go on.",
    "rejected": "Check the model's name and the client's options.",
    "no tools": "Use a model that can call tools. For that, llama-server needs --jinja, and vLLM needs "
    "--enable-auto-tool-choice and the model's --tool-call-parser. A model without tools can still be the --writer, "
    "and --client local needs no tools.",
    "no credit": "Add credit to the account or raise its spending limit, and run the same command again to go on.",
    "too long": "Use a model with a larger context. On a server, raise it with OLLAMA_CONTEXT_LENGTH, vLLM's "
    "--max-model-len or llama-server's --ctx-size.",
    "unsafe": "Use another client, or another version of this one.",
}


@dataclass(frozen=True)
class Load:
    """The agent loaded a skill, or was refused permission to. `skill` is its real name."""

    skill: str
    evidence: LoadEvidence


@dataclass(frozen=True)
class Action:
    """Any other tool call. `detail` is its main argument, such as the command, the path or the subagent's name.

    A `write` or a `delegate` is given as soon as the call is seen, so that the session can be stopped there.
    """

    tool: str
    detail: str = ""
    kind: ActionKind = "work"


@dataclass(frozen=True)
class Said:
    """Text from the model. The last one of a finished session is its answer."""

    text: str


@dataclass(frozen=True)
class TurnEnded:
    """One model turn is over, and all its loads and actions have been given."""

    cut_off: bool = False
    """The reply reached its limit of tokens, or the service paused it, so the model had not finished."""


@dataclass(frozen=True)
class Used:
    """The session's usage so far, which replaces any earlier figure.

    `input_tokens` is all the input, with what was read from a cache (`cached_tokens`) or written to one.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    usd: float | None = None
    cache_writes: int = 0
    """Input that was written to a cache, where the service charges more for that."""
    hour_cache_writes: int = 0
    """The part of `cache_writes` that is kept for an hour, and costs more again."""
    unfinished: bool = False
    """A reply was under way, so `output_tokens` is an estimate, or too low."""


@dataclass(frozen=True)
class Quota:
    """A subscription's usage limit that is near, or beyond which the work goes on as paid overage."""

    state: Literal["near", "overage_next", "overage"]
    limit: str
    """Such as "five-hour limit"."""
    resets: float | None = None
    """In seconds since 1970."""
    used: float | None = None
    """The share of the limit that is gone."""


@dataclass(frozen=True)
class Answering:
    """The model that the client says it is using."""

    model: str


@dataclass(frozen=True)
class Finished:
    """The session ended normally, or reached its limit of turns. Its usage and loads must come before this event."""


@dataclass(frozen=True)
class Failed:
    kind: FailureKind
    message: str
    retry_after: float | None = None

    @property
    def cause(self) -> str:
        """The kind and the message, as a message to the user quotes them."""
        return f"{self.kind.replace('_', ' ')}: {self.message.strip().rstrip('.')}"


Event = Load | Action | Said | TurnEnded | Used | Quota | Answering | Finished | Failed


def next_step_after(cause: str) -> str:
    """What a user can do about a failure. `cause` is that of a `Failed`, which begins with its kind."""
    return _NEXT_STEPS.get(cause.partition(":")[0], "Fix the cause and run the same command again to go on.")
