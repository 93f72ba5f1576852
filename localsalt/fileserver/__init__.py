"""Where `salt://` files come from: folders and Git, frozen for one run."""
