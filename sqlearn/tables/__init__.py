"""Users' files in; models and counts out."""
