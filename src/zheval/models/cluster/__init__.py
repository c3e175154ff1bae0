"""An `hf:` model on several workers: Ray actors that each hold a copy of it.

`backend` hands batches to a `foreman`, a child process and the only one here that imports Ray.
The foreman starts or joins a cluster (`connection`), places a `worker` on each share of it
(`placement`), and deals them requests from the `backlog`.

Ray's driver changes its process group, signal handlers and environment, prints on standard output,
and can join one cluster at a time. In a process of its own, none of that reaches zheval's caller.
"""
