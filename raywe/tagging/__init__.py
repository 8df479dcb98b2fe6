"""A bidirectional LSTM with a CRF, which gives each word of a sentence a tag."""
