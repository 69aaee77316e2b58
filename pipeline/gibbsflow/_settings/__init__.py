"""Every setting, declared once. Flags, TOML keys, keyword arguments and manifests come from here."""
