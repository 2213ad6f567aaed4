"""DNP3: the functions and objects between stations, and every control."""

from .framework.protocol import PROTOCOLS, Protocol

# Functions 2 to 6 write, select and operate. Functions 13 to 18 restart, initialise, start and stop.
_IS_CONTROL = "function BETWEEN 2 AND 6 OR function BETWEEN 13 AND 18"
_CONFIRM = 0

SUMMARY = Protocol(
    layers=("dnp3",),
    # A row for each message, which is the `nth` of its packet. A field lists the values of all the packet's messages.
    # So a message gets the objects and points only if all the others are confirmations, which have none.
    setup=f"""
        CREATE TABLE dnp3 AS
        WITH numbered AS (
            SELECT *, generate_subscripts("dnp3.al.func", 1) AS nth FROM packet_details
        ), messages AS (
            SELECT *, nums("dnp3.al.func")[nth] AS function,
                function != {_CONFIRM} AND len(list_filter(nums("dnp3.al.func"), lambda code: code != {_CONFIRM})) = 1
                    AS owns_objects,
                -- Each link frame names the stations. If a long message takes several, the frames no longer line up
                -- with the messages, so the first frame stands for all.
                if(len("dnp3.src") = len("dnp3.al.func"), nth, 1) AS link_frame
            FROM numbered
        )
        SELECT frame, nth, src, dst, nums("dnp3.src")[link_frame] AS from_station,
            nums("dnp3.dst")[link_frame] AS to_station, function,
            if(owns_objects, nums("dnp3.al.obj"), NULL) AS objects,
            if(owns_objects, nums("dnp3.al.index"), NULL) AS points,
            if(owns_objects, nums("dnp3.ctl.op"), NULL) AS operations
        FROM messages""",
    views={
        "functions": """
            SELECT src, from_station, dst, to_station, function AS "function@dnp3.al.func", count(*) AS count,
                each_of(objects) AS "objects@dnp3.al.obj", min(frame) AS frame
            FROM dnp3 GROUP BY 1, 2, 3, 4, 5 ORDER BY count DESC, frame""",
        "controls": f"""
            SELECT src, to_station, function AS "function@dnp3.al.func", points, operations AS "operations@dnp3.ctl.op",
                frame
            FROM dnp3 WHERE {_IS_CONTROL} ORDER BY frame, nth""",
    },
)
PROTOCOLS.add("dnp3", SUMMARY, order=230)
