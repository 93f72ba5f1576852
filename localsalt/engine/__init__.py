"""From SLS files to results: top file, includes, chunks, requisites, the runner."""
