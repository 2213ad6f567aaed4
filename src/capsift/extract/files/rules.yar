// A few rules that hold for any network. A match says what a file is, not that it is malicious.

rule windows_executable {
  condition:
    uint16(0) == 0x5A4D and uint32(uint32(0x3C)) == 0x00004550
}

rule elf_executable {
  condition:
    uint32(0) == 0x464C457F
}

rule base64_windows_executable {
  strings:
    $stub = "This program cannot be run in DOS mode" base64
  condition:
    $stub
}

rule eicar_test_file {
  strings:
    $name = "EICAR-STANDARD-ANTIVIRUS-TEST-FILE"
  condition:
    $name at 29 or $name at 28
}

rule powershell_download_and_run {
  strings:
    $fetch = /\.Download(String|Data|File)\s*\(|Invoke-WebRequest|Invoke-RestMethod/ nocase ascii wide
    $run = /\b(IEX|Invoke-Expression|Start-Process)\b/ nocase ascii wide
  condition:
    filesize < 1MB and all of them
}

rule php_web_shell {
  strings:
    $php = "<?php" nocase
    $runs = /\b(eval|assert|system|passthru|shell_exec|exec|popen)\s*\(\s*(base64_decode\s*\(\s*)?\$_(GET|POST|REQUEST|COOKIE)/
  condition:
    all of them
}

rule reverse_shell_command {
  strings:
    $bash = /sh -i\s*>&\s*\/dev\/tcp\/[\w.-]+\/\d+/
    $netcat = /\bnc(at)? [^\n]{0,60}-e \/bin\/(ba)?sh/
  condition:
    any of them
}

rule office_document_with_macros {
  strings:
    $zipped = "vbaProject.bin"
    $compound = "_VBA_PROJECT" wide
  condition:
    (uint32(0) == 0x04034B50 and $zipped) or (uint32(0) == 0xE011CFD0 and $compound)
}
