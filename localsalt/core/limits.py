"""Bounds on input, far above real use. Past them comes a refusal rather than a hang."""

MAX_INCLUDE_DEPTH = 100
MAX_FILE_SIZE = 64 << 20  # bytes in an SLS file or an imported template
MAX_NESTING = 100  # lists and mappings inside one another, in YAML or JSON
MAX_ALIASED_NODES = 1_000_000  # values that one file's YAML aliases expand to
MAX_TARGET_NESTING = 50  # brackets, `not` and nodegroups in a compound target
MAX_LISTED_ADDRESSES = 1 << 20  # in a subnet whose addresses a template asks for
MAX_RENDER_MEMORY = 512 << 20  # bytes that rendering one file may add; at most half the machine's
APPLIED_CODE_SECONDS = 10  # in a cycle, for one revision's grains and pillar outside its own run
MAX_FETCHED_INTO_MEMORY = 64 << 20  # bytes from one remote, while the cache's disk is full
MAX_SHOWN_OUTPUT = 8 << 20  # bytes on one stream of a command; more is cut to its start and end
MAX_READ_OUTPUT = 64 << 20  # the same where it is used as data; more is an error
MAX_DRAINED_OUTPUT = 1 << 30  # at this, a command whose output is lost anyway is stopped
