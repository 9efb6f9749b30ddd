#!/usr/bin/env bash
# Stands in for rustc on the workspace's own crates, and lints them without making their code. Under `cargo build` it
# does what `cargo clippy` does, but against the dependencies already built, which that would go through again.
case " $* " in
*" build_script_build "* | *" --crate-type proc-macro "*) ;; # The other crates need these to run.
*)
  set -- "${@/%,link/,metadata}"
  set -- "${@/%.rlib/.rmeta}"
  ;;
esac
exec clippy-driver "$@" -D warnings
