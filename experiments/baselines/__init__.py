"""The built-in models on the default suite, whose entries ship with the package."""
