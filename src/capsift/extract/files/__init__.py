"""The files in a capture: HTTP's bodies, those sent by FTP, mail, SMB, TFTP and DICOM, and those carved from bytes."""
