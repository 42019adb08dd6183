"""Settings, read from `IAP_*` environment variables."""

import getpass
import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from orchestrator.errors import IapError

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# A password with a bare / ? # or @ would be taken for a host or a path, and then be shown.
_GENERATOR_URL = re.compile(
    r"https?://([^\s/?#@\[\]]+@)?([a-zA-Z0-9_.-]+|\[[0-9a-fA-F:.]+\])(:[0-9]+)?(/[\w.~%/-]*)?"
)


def _default_home() -> Path:
    # Postgres will not run as root, and the account that runs it cannot enter root's home.
    return Path("/var/lib/iapctl") if os.geteuid() == 0 else platformdirs.user_data_path("iapctl")


def _default_cache() -> Path:
    if os.geteuid() == 0:
        return Path("/var/cache/iapctl")
    return platformdirs.user_cache_path("iapctl")


class Settings(BaseSettings):
    """`docs/settings.md` describes each field."""

    model_config = SettingsConfigDict(env_prefix="IAP_", env_ignore_empty=True, frozen=True)

    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    home: Path = Field(default_factory=_default_home)
    cache_dir: Path = Field(default_factory=_default_cache)
    data_dir: Path | None = None
    server_bin: Path | None = None
    model: str = DEFAULT_MODEL
    owner: str | None = None
    api_token: str | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=30, ge=1, allow_inf_nan=False)
    hang_seconds: float = Field(default=900, ge=1)
    memory_gb: float | None = Field(default=None, ge=0.01, allow_inf_nan=False)
    kernels: bool = True
    plugins: Annotated[tuple[Path, ...], NoDecode] = ()
    generator_url: str | None = Field(default=None, repr=False)
    generator_key: str | None = Field(default=None, repr=False)
    generator_requests: int | None = Field(default=None, ge=1, le=4096)
    generator_seconds: float = Field(default=120.0, ge=1, allow_inf_nan=False)

    @property
    def user(self) -> str:
        """The owner of the runs that this process submits."""
        try:
            return self.owner or getpass.getuser()
        except (KeyError, OSError):  # A container's uid may have no name.
            return f"uid-{os.getuid()}"

    @field_validator("home", "cache_dir", "data_dir", "server_bin")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        try:
            return path and path.expanduser().resolve()
        except RuntimeError as error:  # An unknown ~user, or a loop of links.
            raise ValueError(str(error).rstrip(".")) from error

    @field_validator("plugins", mode="before")
    @classmethod
    def _files(cls, given: str | tuple[Path, ...]) -> list[Path]:
        paths = filter(None, given.split(os.pathsep)) if isinstance(given, str) else given
        return [Path(path).expanduser().resolve() for path in paths]

    @field_validator("generator_url")
    @classmethod
    def _readable(cls, url: str | None) -> str | None:
        try:
            if url is None or (_GENERATOR_URL.fullmatch(url) and urlsplit(url).port != 0):
                return url
        except ValueError:
            pass  # Its message may quote the password.
        raise ValueError(
            "write it as http://HOST:PORT, %-encode special characters in a password, and put "
            "a key in IAP_GENERATOR_KEY"
        )

    @field_validator("generator_key")
    @classmethod
    def _sendable(cls, key: str | None, info: ValidationInfo) -> str | None:
        if key is not None and not re.fullmatch(r"[!-~]+", key):
            raise ValueError("it has a space, a line break or a character that is not ASCII")
        if key and "@" in (info.data.get("generator_url") or ""):
            raise ValueError("IAP_GENERATOR_URL has a password, and only one of them can be sent")
        return key


def load_settings() -> Settings:
    """The settings in the environment, or an error that names the bad variable."""
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        name = f"IAP_{problem['loc'][0]}".upper()
        reason = problem["msg"].removeprefix("Value error, ")
        raise IapError(f"{name} is not valid: {reason}. Correct it or unset it.") from None
