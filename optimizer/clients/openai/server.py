"""The server that the user's variables name, and the models that it offers.

Only the environment says where requests go. No option does, so no settings file or request can send the key elsewhere.
"""

import difflib
import os

import httpx2
import openai

from optimizer.base.errors import InputError

CHECK_ADDRESS = "Check that the server is running, and that OPENAI_BASE_URL is its address, which usually ends in /v1."

_HOSTED = "api.openai.com"
_NO_KEY = "no-key"
"""The SDK will not start without a key, and a server that needs none ignores it."""
_LISTING_SECONDS = 5
_MOST_NAMED = 5


class Server:
    def __init__(self) -> None:
        key, url = os.environ.get("OPENAI_API_KEY", "").strip(), os.environ.get("OPENAI_BASE_URL")
        if not (key.isascii() and key.isprintable()):  # The HTTP library's own error would quote the key.
            raise InputError("OPENAI_API_KEY holds a line break or a character outside ASCII.", "Copy the key again.")
        try:
            self.api = openai.OpenAI(api_key=key or _NO_KEY, base_url=url and url.strip(), max_retries=0)
        except httpx2.InvalidURL:
            raise _no_address() from None
        except (openai.OpenAIError, ValueError, ImportError) as error:
            raise InputError(
                f"The OpenAI SDK cannot start: {error}", "Check the OPENAI_ and proxy variables."
            ) from error
        base = self.api.base_url
        if base.scheme not in ("http", "https") or not base.host:
            raise _no_address()
        self.address = str(base.copy_with(userinfo=b"", query=None)).rstrip("/")
        """The base URL, without the parts that may hold a credential."""
        self.is_hosted = base.host == _HOSTED
        self.lacks_key = self.is_hosted and not key

    def offer(self, wanted: str = "") -> str:
        """A sentence that names the server's models, those nearest to `wanted` first, or says why it cannot."""
        if self.lacks_key:
            return "Set OPENAI_BASE_URL for your own server, or OPENAI_API_KEY for OpenAI's."
        try:
            names = [str(model.id) for model in self.api.models.list(timeout=_LISTING_SECONDS).data or ()]
        except openai.AuthenticationError:
            return f"{self.address} lists its models only for a valid OPENAI_API_KEY."
        except (openai.OpenAIError, ValueError, TypeError, AttributeError):
            return f"{self.address} gave no list of models. {CHECK_ADDRESS}"
        if not names:
            return f"{self.address} has no models yet."
        shown = difflib.get_close_matches(wanted, names, n=_MOST_NAMED, cutoff=0) if wanted else names[:_MOST_NAMED]
        more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
        return f"{self.address} offers {', '.join(shown)}{more}."


def _no_address() -> InputError:
    return InputError(
        "OPENAI_BASE_URL is set, but not to a valid address that starts with http:// or https://.",
        "Set it as in http://localhost:11434/v1, or unset it to use OpenAI's own service.",
    )
