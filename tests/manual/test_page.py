"""The helper that runs the manual's commands must notice a page that is wrong."""

import pytest

from tests.manual.page import Page, Shell, matches

PAGE = """
```yaml
# conf/site.yaml
url: git.example.org
```

```sh
# a comment
cd conf
NAME=web \\
  PLACE=shop
cat >note <<EOF
$NAME

$PLACE
EOF
```

1. In a list:

   ```console
   $ cat note site.yaml
   web
   ...
   url: git.example.org
   $ read -r word; echo "$word" >&2; exit 3
   typed
   ```
"""


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    return Page(tmp_path / "page.md", Shell(tmp_path), {"git.example.org": "localhost"})


def test_a_page_is_run_in_one_terminal(page, tmp_path):
    with page:
        page.write("conf/site.yaml")
        assert page.run_through("cat note").endswith("url: localhost\n")
        page.run("read", typed="typed\n", status=3)
    assert (tmp_path / "conf/note").read_text() == "web\n\nshop\n"


def test_a_failure_other_output_and_a_command_left_out_are_noticed(page):
    with pytest.raises(AssertionError, match="No such file"):
        page.run("cd conf")
    with pytest.raises(AssertionError, match="it printed"):
        page.run("read", typed="other\n", status=3)
    with pytest.raises(AssertionError, match="were not run"), page:
        pass


@pytest.mark.parametrize(
    ("shown", "output", "same"),
    [
        ("at 3f2a1bc9d0, 5 s ago", "at  0123456789, 2 min ago\n\n", True),
        ("2026-01-02 03:04:05 ok in 1.5 ms", "2027-11-12 23:59:00 ok in 20 ms", True),
        ("a\n...\nd ... f", "a\nb\nc\nd e f", True),
        ("a ...", "a b\nc", False),
        ("3 changed", "4 changed", False),
        ("", "a warning", False),
    ],
)
def test_what_may_differ(shown, output, same):
    assert matches(shown, output) == same
