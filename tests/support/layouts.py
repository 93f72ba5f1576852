"""A tree that names its own folders."""

LAID_OUT = {
    "localsalt.yaml": "layout: {states: [., site/common], pillar: [data/live]}",
    "top.sls": "base: {'*': [word]}",
    "site/common/word.sls": "/srv/word: {file.managed: [contents_pillar: word]}",
    "data/live/top.sls": "base: {'*': [word]}",
    "data/live/word.sls": "word: laid out",
}
