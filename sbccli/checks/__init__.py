"""What can be found wrong before the first fit, in either mode. These functions only refuse or warn."""
