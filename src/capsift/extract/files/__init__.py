"""Files that travelled outside HTTP: by FTP, mail, SMB, TFTP and DICOM."""
