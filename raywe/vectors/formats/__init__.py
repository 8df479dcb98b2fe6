"""Vector files of other programs: word2vec text and binary, GloVe, fastText and Parquet."""
