"""The fields that tshark prints while indexing. Each costs time for every packet, so add only those that are used."""

from collections.abc import Set


def _fields(prefix: str, names: str) -> list[str]:
    """Return the names with their prefix: `_fields("eth", "src dst")` is `["eth.src", "eth.dst"]`."""
    return [f"{prefix}.{name}" for name in names.split()]


PACKET_FIELDS = (
    *_fields("frame", "protocols time_epoch len cap_len"),
    *_fields("eth", "src dst"),
    *_fields("wlan", "sa da ta ra"),
    *_fields("wpan", "src16 dst16 src64 dst64"),
    "sll.src.eth",
    "btle.advertising_address",
    "vlan.id",
    *_fields("arp", "opcode src.proto_ipv4 src.hw_mac dst.proto_ipv4"),
    *_fields("ip", "src dst ttl flags.df"),
    *_fields("ipv6", "src dst hlim"),
    *_fields("icmp", "type code mtu"),
    *_fields("icmpv6", "type code mtu"),
    *_fields("tcp", "srcport dstport stream len flags seq_raw ack_raw window_size_value"),
    *_fields("tcp.options", "mss_val wscale.shift"),
    *_fields("udp", "srcport dstport stream length"),
    *_fields("sctp", "srcport dstport"),
    "data.len",
    "_ws.expert.message",
    "_ws.expert.severity",
)
"""What the `packets` table is made of."""

DETAIL_FIELDS = (
    *_fields("dns", "id flags qry.name qry.type count.answers resp.type resp.ttl a aaaa cname txt ns"),
    *_fields("dns", "ptr.domain_name mx.mail_exchange srv.target"),
    *_fields("tls.record", "content_type opaque_type"),
    *_fields("tls.handshake", "type version random ciphersuite certificate ja3 ja3s ja4"),
    *_fields("tls.handshake", "extensions_server_name extensions_alpn_str extensions.supported_version"),
    *_fields("tls.alert_message", "level desc"),
    *_fields("quic", "version dcid key_phase cc.error_code"),
    *_fields("http", "request.method host request.uri user_agent response.code time authorization proxy_authorization"),
    *_fields("icmp", "ident seq"),
    *_fields("icmpv6.echo", "identifier sequence_number"),
    *_fields("icmpv6.nd", "ns.target_address na.target_address"),
    *_fields("dhcp", "id hw.mac_addr ip.your option.dhcp option.hostname option.vendor_class_id"),
    *_fields("dhcp.option", "dhcp_server_id ip_address_lease_time router domain_name_server"),
    *_fields("ftp", "request.command request.arg response.code passive.nat active.nat"),
    *_fields("smtp", "req.command req.parameter response.code"),
    "imf.subject",
    *_fields("smb", "cmd nt_status time path file"),
    *_fields("smb2", "cmd nt_status time tree filename dialect flags.response header.transform.flags.encrypted"),
    *_fields("ntlmssp.auth", "username domain"),
    *_fields("kerberos", "msg_type CNameString SNameString realm etype error_code"),
    *_fields("sip", "Method Status-Code CSeq.method Call-ID from.addr to.addr"),
    *_fields("rtp", "ssrc seq timestamp p_type"),
    *_fields("mqtt", "msgtype clientid username ver conack.val connack.reason_code topic qos retain property_id"),
    *_fields("coap", "code token opt.uri_path_recon"),
    *_fields("mbtcp", "trans_id unit_id"),
    *_fields("modbus", "func_code reference_num word_cnt bit_cnt regval_uint16 data exception_code"),
    *_fields("s7comm", "header.rosctr header.errcls param.func param.userdata.funcgroup"),
    *_fields("s7comm.param.item", "area db address.byte"),
    *_fields("dnp3", "src dst al.func al.obj al.index ctl.op"),
    "wpan.dst_pan",
    "wpan.cmd",
    "zbee_nwk.src",
    "zbee_nwk.dst",
    "zbee_nwk.security",
    "zbee_aps.cluster",
    "zbee_aps.cmd.id",
    *_fields("btle", "advertising_header.pdu_type"),
    *_fields("btcommon.eir_ad.entry", "device_name company_id uuid_16"),
    "bthci_evt.bd_addr",
    "btatt.opcode",
    "btatt.handle",
    *_fields("wlan", "fc.type_subtype bssid ssid ds.current_channel rsn.akms.type fixed.capabilities.privacy"),
    "wlan.fc.ds",
    "wlan.fixed.reason_code",
    "wlan_radio.signal_dbm",
    "wlan_rsna_eapol.keydes.msgnr",
    "wg.type",
)
"""The columns of `details`, which has a row for each packet with any of these fields. They may hold secrets."""

CALL_PORTS = frozenset({554, 1719, 1720, 2000, 2427, 2727, 2944, 2945, 5060, 5061, 8554})
"""The ports of SIP, RTSP, H.323, Skinny, MGCP and Megaco. These set up media streams, possibly between other hosts."""

_RADIO_LAYERS = "wlan wlan_radio wlan_rsna_eapol eapol wpan zbee_nwk zbee_aps btle btcommon bthci_evt btatt".split()
# Groups of layers, and the ports at which they are expected.
_USUAL_PORTS = {
    "dhcp": {67, 68},
    "ftp": {21, 990},
    "smtp imf": {25, 110, 143, 465, 587},
    "smb smb2 ntlmssp kerberos gss-api spnego dcerpc": {88, 135, 138, 139, 389, 445, 464, 1433, 3389, 5985},
    "sip rtp": CALL_PORTS,
    "mqtt": {1883, 8883},
    "coap": {5683, 5684},
    "mbtcp modbus": {502},
    "s7comm": {102},
    "dnp3": {20000},
    "wg": {51820},
}


def unlikely_layers(ports: Set[int], has_other_links: bool) -> frozenset[str]:
    """Return the protocols that a capture with these ports is unlikely to hold, so that their fields can be skipped.

    `has_other_links` says that it has link types such as Wi-Fi or Bluetooth. If a skipped protocol turns up after all,
    tshark is run again with every field.
    """
    unlikely: set[str] = set()
    for layers, usual_ports in _USUAL_PORTS.items():
        if ports.isdisjoint(usual_ports):
            unlikely.update(layers.split())
    if not has_other_links:
        unlikely.update(_RADIO_LAYERS)
    return frozenset(unlikely)
