"""Git remotes: `fetch` freezes their refs, `revision` picks commits, and `tree` reads them."""
