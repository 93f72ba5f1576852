"""Runs git so that it never prompts, and no password reaches its arguments or its config."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.registry import FOR_OTHER_SYSTEMS
from localsalt.host import accounts, commands, files
from localsalt.modules import _sources
from localsalt.modules.cmd.execute import split_words

REFUSES = {"password": FOR_OTHER_SYSTEMS}
_NEVER_ASK = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
    "GCM_INTERACTIVE": "never",
}
_HELPER = (
    '!f() { test "$1" != get || '
    'printf "username=%s\\npassword=%s\\n" "$LOCALSALT_GIT_USER" "$LOCALSALT_GIT_PASS"; }; f'
)
_SSH = "ssh -oBatchMode=yes -oIdentitiesOnly=yes -oStrictHostKeyChecking=accept-new"


class Running(NamedTuple):
    user: str | None = None
    ignore_retcode: bool = False  # a function returns what git printed, even if it failed
    output_encoding: str | None = None


class Flags(NamedTuple):
    opts: Any = ""  # for the subcommand
    git_opts: Any = ""  # for git itself

    def after(self, action: str) -> Flags:
        """For a subcommand whose options follow an action, as in `stash pop --index`."""
        return self._replace(opts=[*operands(action), *words(self.opts)])


class Login(NamedTuple):
    """How git logs in to a remote.

    Arguments:
        identity: An SSH key without a passphrase, or a list of them, as a path or a `salt://` URL.
            With it, a new server's key is accepted and a changed one is refused.
        https_user: The user name for an `https://` remote.
        https_pass: The password or token for an `https://` remote.
        saltenv: The environment in which a `salt://` key is looked for.
    """

    identity: Any = None
    https_user: str | None = None
    https_pass: str | None = None
    saltenv: str | None = None


NO_FLAGS = Flags()
NO_LOGIN = Login()


def words(options: Any) -> list[str]:
    listed = split_words(options) if isinstance(options, str) else as_list(options)
    return [str(word) for word in listed]


def operands(*values: Any) -> list[str]:
    """Those that are given; none may pass for an option."""
    texts = [str(value) for value in values if value not in (None, "")]
    for text in texts:
        if text.startswith("-"):
            raise UsageError(f"git would take {text!r} for an option")
    return texts


def switches(**given: Any) -> list[str]:
    """`--name` for True, and `--name=value` for a value."""
    return [
        f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
        for name, value in given.items()
        if value is not None and value is not False
    ]


def absolute(path: str | None) -> str:
    if not path or not os.path.isabs(path):
        raise UsageError(f"{path!r} is not an absolute path")
    return path


def split_login(url: str) -> tuple[str, str]:
    """An HTTP URL without its `user:password`, and that."""
    if not url.lower().startswith(("http://", "https://")):
        return url, ""
    scheme, _, rest = url.partition("://")
    server, slash, path = rest.partition("/")
    login, _, host = server.rpartition("@")
    return f"{scheme}://{host}{slash}{path}", login


class Git:
    """Git in one folder. `url` is the remote that the login is for, less any login in it."""

    def __init__(
        self,
        ctx: Context,
        cwd: str | None,
        running: Running,
        login: Login = NO_LOGIN,
        url: str = "",
    ) -> None:
        self.ctx, self.running, self.login = ctx, running, login
        self.cwd = absolute(cwd) if cwd is not None else None
        self._env = dict(_NEVER_ASK)
        self.url, inline = split_login(url)
        self._user, _, self._password = map(unquote, inline.partition(":"))
        if login.https_user or login.https_pass:
            if url.lower().startswith("http://"):
                raise UsageError("https_user and https_pass are only sent to an https URL")
            self._user = login.https_user or self._user
            self._password = login.https_pass or ""
        if {"\n", "\0"} & {*self._user, *self._password}:
            raise UsageError("a Git user name or password cannot hold a line break")
        if self._password:
            ctx.secrets.add(self._password)

    def confined(self) -> Git:
        """Keep git from taking a repository above the folder, should the folder's be damaged."""
        self._env["GIT_CEILING_DIRECTORIES"] = os.path.dirname(os.path.realpath(self.cwd or "/"))
        return self

    def run(self, *args: str, flags: Flags = NO_FLAGS, outside: bool = False) -> commands.Completed:
        """With `outside`, it runs in no repository: the folder may not exist yet."""
        settings = self.ctx.config.settings
        env = self._env | {
            "GIT_HTTP_LOW_SPEED_LIMIT": "1",
            "GIT_HTTP_LOW_SPEED_TIME": str(int(settings.fetch_timeout) or 1),
        }
        argv = ["git", *words(flags.git_opts)]
        if (self._user or self._password) and self.url.lower().startswith("http"):
            # For that server alone; the empty value keeps other helpers from storing the login.
            key = f"credential.{'/'.join(self.url.split('/')[:3])}.helper"
            argv += ["-c", f"{key}=", "-c", f"{key}={_HELPER}"]
            env |= {"LOCALSALT_GIT_USER": self._user, "LOCALSALT_GIT_PASS": self._password}
        limit = settings.fetch_timeout if args[0] == "ls-remote" else settings.run_timeout
        with self._ssh(args[0]) as ssh:
            done = commands.run(
                [*argv, args[0], *words(flags.opts), *args[1:]],
                cwd="/" if outside else self.cwd or "/",
                env=env | ssh,
                runas=self.running.user,
                timeout=limit,
            )
        if done.timed_out:
            raise CommandError(f"git {args[0]} did not finish in {limit:g} s")
        return done

    def __call__(self, *args: str, flags: Flags = NO_FLAGS, outside: bool = False) -> str:
        """The output of a subcommand that must succeed."""
        done = self.run(*args, flags=flags, outside=outside)
        if done.retcode and not self.running.ignore_retcode:
            raise failure(args[0], done)
        output = done.stdout.rstrip("\n")
        if encoding := self.running.output_encoding:
            try:
                return output.encode(errors=commands.ERRORS).decode(encoding, "replace")
            except LookupError:
                raise UsageError(f"there is no output_encoding {encoding!r}") from None
        return output

    def change(self, *args: str, flags: Flags = NO_FLAGS, outside: bool = False) -> str:
        self.ctx.forget_facts()
        return self(*args, flags=flags, outside=outside)

    def ask(self, *args: str) -> str | None:
        """None where git answers "no" or "there is none", which is its status 1."""
        done = self.run(*args)
        if done.retcode not in (0, 1):
            raise failure(args[0], done)
        return None if done.retcode else done.stdout.rstrip("\n")

    def commit(self, rev: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", *operands(f"{rev}^{{commit}}"))

    def branch(self) -> str | None:
        ref = self.ask("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def refs(self) -> dict[str, str]:
        """As `remote_refs`, for this repository."""
        return parse_refs(self.ask("show-ref", "--dereference") or "")

    def remote_refs(self, *options: str) -> dict[str, str]:
        """Objects by ref; `TAG^{}` has the commit of an annotated tag."""
        return parse_refs(self("ls-remote", *options, *operands(self.url), outside=True))

    @contextlib.contextmanager
    def _ssh(self, subcommand: str) -> Iterator[dict[str, str]]:
        keys = [os.path.expanduser(str(key)) for key in as_list(self.login.identity or None)]
        if not keys or subcommand in ("rev-parse", "show-ref", "symbolic-ref", "config"):
            yield {}
            return
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            paths = [self._key_file(key, f"{folder}/{number}") for number, key in enumerate(keys)]
            files.set_attributes(folder, files.Attributes(mode=0o711))
            patience = f"-oConnectTimeout={int(self.ctx.config.settings.fetch_timeout) or 1}"
            named = shlex.join(word for path in paths for word in ("-i", path))
            yield {"GIT_SSH_COMMAND": f"{_SSH} {patience} {named}"}

    def _key_file(self, key: str, spare: str) -> str:
        if not key.startswith("salt://"):
            if not os.path.isfile(absolute(key)):
                raise UsageError(f"the identity {key} does not exist")
            return key
        ctx = self.ctx._replace(saltenv=self.login.saltenv or self.ctx.saltenv)
        owner = accounts.uid(self.running.user) if self.running.user else None
        content = _sources.open_source(ctx, key).read()
        files.write(spare, content, files.Attributes(uid=owner, mode=0o600))
        return spare


def failure(subcommand: str, done: commands.Completed) -> CommandError:
    return CommandError(f"git {subcommand} failed: {done.stderr.strip() or done.stdout.strip()}")


def parse_refs(listing: str) -> dict[str, str]:
    return {ref: sha for sha, ref in (line.split(None, 1) for line in listing.splitlines())}
