"""Other benchmark tools' files, and what their readers share."""
