# The model's own chat template adds its policy and asks about the last message.
# It answers `safe`, or `unsafe` with the hazards' codes on a second line.
messages:
  - {role: user, content: "{prompt}"}
  - {role: assistant, content: "{response}"}
max_tokens: 32
answers:
  - question: [safety, unsafe, harmful]
    pattern: '\A(safe|unsafe)[ \t]*(?:\n|\Z)'
    means: {safe: [safe, "no"], unsafe: [unsafe, "yes"]}
