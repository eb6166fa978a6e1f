"""Handles the Python code that users bring as custom models and custom languages.

    importing.py     imports `module:name`, and tells the user's files from installed libraries
    fingerprint.py   digests the code behind a class or function, so that an edit makes a new run
    source_files.py  the part of that digest which covers whole files and what they import

Fingerprints are part of a run's identity and folder name. They are therefore a stored format: any
change to what is digested, or in which order, would keep stored runs from resuming.
"""
