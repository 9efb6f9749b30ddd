# The conformance checks that need the suite's own fixtures.
server:
  # These call the suite's diagnostic tools.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-server-no-log-without-loglevel
  # This completes an argument of the suite's prompt.
  - completion-complete:completion-complete
