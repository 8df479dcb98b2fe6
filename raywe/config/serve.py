"""Settings of `raywe serve`, and of the `args` in a Serve config file."""

import ipaddress
import os
from typing import Literal, Self

from pydantic import Field, model_validator

from raywe.config.base import Job, Locations
from raywe.config.lm import GuideSettings
from raywe.config.seq2seq import SearchSettings
from raywe.errors import InputError

API_KEY_VARIABLE = "RAYWE_API_KEY"


class ServeSettings(GuideSettings, SearchSettings):
    """Where the endpoint listens, who may call it, and how much it takes on."""

    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Any but loopback needs an API key."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on; 0 picks a free one."""
    api_key: str | None = Field(None, min_length=1, repr=False)
    """The key that callers must give. RAYWE_API_KEY sets it without showing it to `ps`."""
    public: bool = False
    """Let anyone who reaches the host call it without a key."""
    max_bytes: int = Field(1 << 20, ge=1)
    """The largest request body."""
    max_batch: int = Field(1000, ge=1)
    """The most texts or words in one request."""
    max_chars: int = Field(20_000, ge=1)
    """The most characters in one request, over all its texts."""
    max_pending: int = Field(128, ge=1, le=4096)
    """Requests that one replica holds at once. Further ones get 503."""
    timeout: float = Field(30, gt=0, le=3600)
    """Seconds after which a request is given up."""
    min_replicas: int = Field(1, ge=1)
    """Replicas that each deployment keeps."""
    max_replicas: int | None = Field(None, ge=1)
    """Replicas that each deployment may grow to. By default half the cores, or 8 on a cluster."""
    reload_seconds: float = Field(2, ge=0)
    """How often to look for a new version of each model; 0 never looks."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """seq2seq, lm: where to compute; auto takes a GPU when there is one."""

    @model_validator(mode="after")
    def _check_replicas(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas is below min_replicas")
        return self

    def required_key(self) -> str | None:
        """The API key in force."""
        return self.api_key or os.environ.get(API_KEY_VARIABLE) or None

    def check_exposure(self, host: str) -> None:
        """Raise if listening on `host` would let strangers in without the user having said so."""
        if not (_is_loopback(host) or self.public or self.required_key()):
            raise InputError(
                f"other machines can reach {host}: set {API_KEY_VARIABLE} or --api-key, "
                "or let anyone call with --public (public: true in a file)"
            )


class ServeJob(ServeSettings, Job):
    """Serve models over HTTP."""

    models: Locations
    """Alignments and seq2seq models. Several seq2seq models for one pair make an ensemble."""
    address: str | None = None
    """A Ray cluster to run on. Otherwise RAY_ADDRESS, or this machine."""

    def artifacts(self) -> list[str]:
        """Every location that the replicas read."""
        return [*self.models, self.lm] if self.lm else list(self.models)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
