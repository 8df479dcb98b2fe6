"""One module for each verb: read the inputs, do the work, write the artifact."""
