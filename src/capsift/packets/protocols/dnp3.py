"""DNP3: the functions and objects between stations, and every control."""

from .framework.protocol import PROTOCOLS, Protocol

# Functions 2 to 6 write, select and operate. Functions 13 to 18 restart, initialise, start and stop.
_IS_CONTROL = "function BETWEEN 2 AND 6 OR function BETWEEN 13 AND 18"

SUMMARY = Protocol(
    layers=("dnp3",),
    setup="""
        CREATE TABLE dnp3 AS
        SELECT frame, src, dst, num("dnp3.src") AS from_station, num("dnp3.dst") AS to_station,
            unnest(nums("dnp3.al.func")) AS function, nums("dnp3.al.obj") AS objects, nums("dnp3.al.index") AS points,
            nums("dnp3.ctl.op") AS operations
        FROM packet_details WHERE "dnp3.al.func" NOT NULL""",
    views={
        "functions": """
            SELECT src, from_station, dst, to_station, function AS "function@dnp3.al.func", count(*) AS count,
                each_of(objects) AS "objects@dnp3.al.obj", min(frame) AS frame
            FROM dnp3 GROUP BY 1, 2, 3, 4, 5 ORDER BY count DESC, frame""",
        "controls": f"""
            SELECT src, to_station, function AS "function@dnp3.al.func", points, operations AS "operations@dnp3.ctl.op",
                frame
            FROM dnp3 WHERE {_IS_CONTROL} ORDER BY frame""",
    },
)
PROTOCOLS.add("dnp3", SUMMARY, order=230)
