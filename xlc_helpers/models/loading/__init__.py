"""From a file, a folder or a hub's name to a module, its preprocessing and its fingerprint."""
