package_name_override: partida
literal_enums: true
post_hooks:
  # The generator leaves out this import where an operation takes two kinds of body, as the token endpoint does.
  - perl -pi -e 's/^from \.\.\.types import /$&Unset, /' api/*/*.py
  - ruff check --fix-only .
  - ruff format .
