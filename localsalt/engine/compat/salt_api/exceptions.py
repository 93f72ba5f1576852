"""`salt.exceptions`."""

from __future__ import annotations

import time
from typing import Any

# Old trees still name these, below `salt.`, though they have left Salt.
_DROPPED = """ext.six utils.check_or_die utils.clean_kwargs utils.compare_dicts utils.fopen
    utils.is_darwin utils.is_linux utils.is_true utils.is_windows utils.memoize utils.to_str
    utils.traverse_dict_and_list utils.version_cmp utils.warn_until utils.which utils.which_bin"""


class NotProvidedError(Exception):
    """A part of Salt's Python interface that localsalt lacks."""

    def __init__(self, name: str) -> None:
        self.is_in_salt = not any(f"{name}.".startswith(f"salt.{it}.") for it in _DROPPED.split())
        also = "" if self.is_in_salt else ", and nor does Salt any more"
        super().__init__(f"localsalt does not provide {name}{also}")


class SaltException(Exception):
    """The base of the exceptions that users' code raises and catches."""

    def __init__(self, message: Any = "", *details: Any, info: Any = None) -> None:
        super().__init__(f"{message}: {info}" if info else str(message))
        self.message = self.strerror = self.error = str(message)
        self.info = info

    def pack(self) -> dict[str, Any]:
        return {"message": str(self), "args": self.args}


class CommandExecutionError(SaltException):
    """An execution function failed. `info` has details, and perhaps the `changes` so far."""

    def __init__(self, message: Any = "", info: Any = None, *details: Any) -> None:
        super().__init__(message, info=info)
        self.message = self.strerror = str(self)
        if isinstance(info, dict):
            info = {key: value for key, value in info.items() if key != "changes"}
        self.strerror_without_changes = str(SaltException(message, info=info))


class SaltInvocationError(SaltException, TypeError):
    """A function was given arguments that it cannot use."""


class InvalidKeyError(SaltException, ValueError):
    """A key cannot be read."""


class SaltRenderError(SaltException):
    """A template failed, at `line_num` of the text `buf` if these are known."""

    def __init__(
        self, message: Any, line_num: Any = None, buf: str = "", marker: str = "", trace: Any = None
    ) -> None:
        super().__init__(f"{message}; line {line_num}" if line_num and buf else message)
        self.error, self.line_num, self.buffer, self.context = message, line_num, buf, ""


class FileLockError(SaltException):
    """A lock was not had, after a wait that began at `time_start`."""

    def __init__(self, message: Any, time_start: float | None = None) -> None:
        super().__init__(message)
        self.time_start = time.time() if time_start is None else time_start


class GitLockError(SaltException):
    """A repository's lock was not had."""

    def __init__(self, errno: int, message: Any) -> None:
        super().__init__(message)
        self.errno = errno


class SaltClientTimeout(SaltException):
    """The job `jid` did not answer in time."""

    def __init__(self, message: Any, jid: str | None = None) -> None:
        super().__init__(message)
        self.jid = jid


class SaltSystemExit(SystemExit):
    """A request to end the program. Here it ends only the call into the user's code."""

    def __init__(self, code: int = 0, msg: Any = None) -> None:
        super().__init__(msg or code)


class SaltCloudException(SaltException):
    """The base of the exceptions about cloud providers."""


class SaltCloudSystemExit(SaltCloudException):
    """A cloud operation cannot go on."""

    def __init__(self, message: Any, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


# The classes that add nothing to their base, by the name of the base.
_PLAIN = {
    "SaltException": """AuthenticationError AuthorizationError CommandNotFoundError
        EauthAuthenticationError FileserverConfigError GitRemoteError LoaderError MinionError
        MissingSmb NotImplemented NxosError PkgParseError PublishError SaltCacheError
        SaltClientError SaltConfigurationError SaltDaemonNotRunning SaltDeserializationError
        SaltMasterError SaltMasterUnresolvableError SaltNoMinionsFound SaltReqTimeoutError
        SaltRunnerError SaltSyndicMasterError SaltValidationError SaltWheelError TemplateError
        TimedProcTimeoutError TimeoutError TokenAuthenticationError TokenExpiredError
        UnsupportedAlgorithm""",
    "CommandExecutionError": """ArgumentValueError CheckError CodePageError InvalidConfigError
        InvalidEntityError VMwareSaltError""",
    "SaltCloudException": """SaltCloudConfigError SaltCloudExecutionFailure
        SaltCloudExecutionTimeout SaltCloudNotFound SaltCloudPasswordError""",
    "NxosError": "NxosCliError NxosClientError NxosRequestNotSupported",
    "VMwareSaltError": """VMwareApiError VMwareConnectionError VMwareNotFoundError
        VMwareObjectExistsError VMwareObjectNotFoundError VMwareObjectRetrievalError
        VMwarePowerOnError VMwareRuntimeError VMwareSystemError VMwareVmCreationError
        VMwareVmRegisterError""",
    "VMwareApiError": "VMwareFileNotFoundError",
    "VMwareObjectRetrievalError": "VMwareMultipleObjectsError",
}


def _every_class() -> dict[str, Any]:
    found: dict[str, Any] = {
        name: value
        for name, value in globals().items()
        if isinstance(value, type) and issubclass(value, SaltException | SaltSystemExit)
    }
    found["MasterExit"] = type("MasterExit", (SystemExit,), {})
    found["LoggingRuntimeError"] = type("LoggingRuntimeError", (RuntimeError,), {})
    for base, names in _PLAIN.items():
        found |= {name: type(name, (found[base],), {}) for name in names.split()}
    return found


def get_error_message(error: BaseException) -> Any:
    """The first argument that `error` was raised with."""
    return error.args[0] if error.args else ""


CLASSES = _every_class()
