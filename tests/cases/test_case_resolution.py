def test_names_and_limits(capsift, har, case, tmp_path_factory):
    assert "letters, digits" in capsift.error("investigate", har, case="../outside")
    assert "holds a secret" in capsift.error("investigate", har, case="tulip")
    assert f"Did you mean {case}?" in capsift.error("generate_report", case[:-1])
    assert "Name the capture" in capsift.error("investigate", playbook="malware_c2")
    assert "--read-only" in capsift.with_settings(read_only=True).error("update_case", case, note="x")
    confined = capsift.with_settings(allowed_dirs=(str(tmp_path_factory.mktemp("elsewhere")),))
    assert confined.investigate()["rows"] == []
    assert confined.error("generate_report", case).startswith("PermissionDenied")
