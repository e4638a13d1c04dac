"""Text embeddings: the sentence encoder with its model files, and files of word vectors."""
