"""Context-free grammars as languages: their notation, a parser and a sampler."""
