"""Keeps credentials out of ids, rows, logs and comments.

A secret is the value of an environment variable or of a script's flag whose name says so, a token
with a well-known prefix, or the credentials in a URL. The first two kinds are replaced by `$NAME`,
which `--script` reads back from the environment, so that a printed command still runs.
"""

import os

HIDDEN = "***"

_PASSWORDS = ("PASSWORD", "PASSWD", "PASSPHRASE")
_LAST_WORDS = {"PAT", "PASS", "APIKEY", "AUTH", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS"}
_KINDS_OF_KEY = {"API", "ACCESS", "AUTH", "LICENSE", "PRIVATE", "SECRET", "WANDB"}
# As in --pad-token and --forward-pass, which are about the model.
_WORDS_OF_MODELS = {"PER", "PAD", "EOS", "BOS", "UNK", "SEP", "MASK", "STOP", "FORWARD", "BACKWARD"}
_SHORTEST = 6  # replacing a shorter text wherever it stands would garble ordinary words
_SHORTEST_RANDOM = 16  # a shorter value is likelier to be a setting than a generated key
_PREFIXES = ("hf_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "bkua_", "sk-", "xox")
_TOKEN = rf"(?<![\w-])(?:(?:{'|'.join(_PREFIXES)})[\w-]{{20,}}|AKIA[A-Z0-9]{{16}})"
_URL_CREDENTIALS = r"(?<=://)(?!git@)[^/\s@'\"]+(?=@)"
_URL_PARAMETER = r"(?i)([?&][\w-]*(?:token|key|secret|password|sig|signature)=)[^&\s'\"$]{6,}"
_SIGNS = (*_PREFIXES, "AKIA", "://")

from_arguments: dict[str, str] = {}  # by the variable's name; workers get them in their environment
_by_value: dict[str, str] | None = None


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, flag or parameter of this name holds a credential."""
    words = _words(name)
    if not value or value.startswith("$") or value.lower() in ("true", "false", "none"):
        return False
    if value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111
        return False
    if words[-1].endswith(_PASSWORDS):
        return True
    if len(value) < _SHORTEST or value.isdecimal() or _WORDS_OF_MODELS.intersection(words[-2:]):
        return False
    if words[-1] in _LAST_WORDS or words[-1].endswith(("TOKEN", "SECRET")):
        return True
    if words[-1] == "KEY" and _KINDS_OF_KEY.intersection(words[-2:]):
        return True
    # A name such as TOKEN_MODE or CACHE_KEY may be of anything, so the value has to decide.
    looks_random = len(value) >= _SHORTEST_RANDOM and any(map(str.isdigit, value))
    return looks_random and not {"KEY", "TOKEN", "SECRET", *_PASSWORDS}.isdisjoint(words)


def redact(text: str) -> str:
    """Returns the text with each secret replaced by its variable's name, or by stars."""
    for value, name in _known().items():
        text = text.replace(value, f"${name}")
    if not any(sign in text for sign in _SIGNS):
        return text
    import re  # only now, since it would add 4 ms to a start sample

    # A name such as hf_llama_attention_forward has the prefix, but no long run of letters.
    text = re.sub(_TOKEN, lambda m: HIDDEN if re.search(r"[^\W_]{16}", m[0]) else m[0], text)
    text = re.sub(_URL_PARAMETER, rf"\1{HIDDEN}", text)
    return re.sub(_URL_CREDENTIALS, lambda m: m[0] if "$" in m[0] else HIDDEN, text)


def may_be_in(data: bytes) -> bool:
    """Whether `redact` could change this data. It is much quicker than doing so."""
    return any(os.fsencode(text) in data for text in (*_known(), *_SIGNS))


def hide_arguments(words: list[str]) -> list[str]:
    """Replaces each secret among a script's arguments with the name of a variable that holds it."""
    hidden = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if not (equals and name.replace("-", "_").replace(".", "_").isidentifier()):
            is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
            name, equals, value = before if is_value else "", "", word
        if is_secret(name, value) or redact(value) != value:
            value = "$" + _variable_for(name, value)
        hidden.append(f"{name}={value}" if equals else value)
    return hidden


def learn_assignments(command: str) -> None:
    """From now on hides the secrets that a shell command sets, as in `HF_TOKEN=... make`."""
    for name, _, value in (word.partition("=") for word in command.split()):
        if is_secret(name, value := value.strip("'\";")):
            _variable_for(name, value)


def variable_in(word: str) -> str | None:
    """Returns the variable that `hide_arguments` left in this argument, if it left one."""
    start, dollar, name = word.rpartition("$")
    is_whole_value = dollar and start[-1:] in ("", "=") and name.isidentifier()
    return name if is_whole_value and is_secret(name, "a long value") else None


def reveal_argument(word: str) -> str:
    """Puts the secret that `hide_arguments` took out back into an argument."""
    name = variable_in(word)
    return word.removesuffix(f"${name}") + os.environ[name] if name else word


def _variable_for(flag: str, value: str) -> str:
    """Registers a secret under an unused variable's name, and returns that name."""
    global _by_value
    taken = os.environ | from_arguments
    stem = "_".join(_words(flag)).lstrip("_")
    if not (stem.isidentifier() and is_secret(stem, "a long value")):
        stem = f"{stem}_SECRET".lstrip("_")
    name, number = _known().get(value, stem), 1
    while taken.get(name, value) != value or not variable_in(f"${name}"):
        number += 1
        name = f"SCRIPT_{number}_{stem}"
    from_arguments[name], _by_value = value, None
    return name


def _known() -> dict[str, str]:
    """Returns each secret with its variable's name, longest first, since one may hold another."""
    global _by_value
    if _by_value is None:
        variables = sorted((os.environ | from_arguments).items(), key=lambda each: -len(each[1]))
        _by_value = {v: name for name, v in variables if len(v) >= _SHORTEST and is_secret(name, v)}
    return _by_value


def _words(name: str) -> list[str]:
    return name.upper().replace("-", "_").replace(".", "_").split("_")
