//! What must hold for any bytes, for each parser. `fuzz/run` hands these checks to libFuzzer; the tests give them a quick shake.

mod codecs;
mod events;
mod keys;

/// A check, which panics on a finding, and inputs to start from.
pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]),
    pub seeds: &'static [&'static [u8]],
}

pub const TARGETS: &[Target] = &[
    Target {
        name: "times",
        check: keys::times,
        seeds: &[
            b"2024-02-29T23:59:60.123456789+01:00",
            b"20240501T120000Z",
            b"-1714564800.5e-1",
            b"[01/May/2024:12:00:03 -0700]",
            b"Wed, 01 May 2024 12:00:03 GMT",
            b"Wed May  1 12:00:03 CEST 2024",
            b"May 1, 2024 1:00:03 PM",
            b"%d.%m %H:%M%.f %z\n29.02 12:00.5 +0100",
            b"%s%.f\n1714564800.25",
        ],
    },
    Target { name: "paths", check: keys::paths, seeds: &[b".a.b[0]", b"$['a b'][-1].c", b"%meta.\"x\\\".y\""] },
    Target {
        name: "json",
        check: events::json,
        seeds: &[
            br#"{"a":{"b":[1,-2.5e3,{"c":null}]},"b":"\ud83d\ude00\n","a":true}"#,
            b"{\"a\":{\"b\":\"x\"},\"c\":\"yy\",\"b\":1.5}\n{\"a\":{\"b\":\"\\n\"},\"c\":\"zz\",\"b\":10}",
            b"[\n  {\"a\": \"] \\\\\",\n   \"b\": [1, 2]},\n  7, \"x\"\n]\n",
        ],
    },
    Target {
        name: "vector",
        check: events::vector,
        seeds: &[
            br#"{"a":{"b":[1,2.5,null,true]},"timestamp":"x"}"#,
            b"\x0a\x12\x12\x10\x0a\x01n\x2a\x09\x09\0\0\0\0\0\0\xf0\x3f\x20\x01",
        ],
    },
    Target {
        name: "otlp",
        check: events::otlp,
        seeds: &[
            br#"{"resourceLogs":[{"resource":{},"scopeLogs":[{"logRecords":[{"timeUnixNano":"1","traceId":"0a","body":{"arrayValue":{"values":[{"doubleValue":"NaN"}]}}}]}]}]}"#,
            br#"{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"a","histogram":{"dataPoints":[{"bucketCounts":["1",2],"attributes":[{"key":"a"}]}]}}]}]}]}"#,
            b"\x0a\x15\x12\x13\x12\x11\x09\x01\0\0\0\0\0\0\0\x32\x06\x0a\x00\x12\x02\x18\x01",
            b"\x0a\x14\x12\x12\x12\x10\x0a\x01a\x52\x0b\x0a\x09\x30\x03\x42\x05\x12\x03\x01\x02\x03",
        ],
    },
    Target {
        name: "journal",
        check: crate::runtime::check_journal,
        seeds: &[
            b"\x00\x02\x20\x00\x01",
            b"\x01\x01\x30\x00\xff\x03\x10\x00\x7f",
            b"\x03\x02\x48\x00\x02",
            b"\x05\x02\x60\x00\x09",
        ],
    },
    Target {
        name: "text",
        check: codecs::check_text,
        seeds: &[
            b"\x03\nbanner\n2024-05-01 12:00:00,1 a\r\nError\n\tat x\n\nDec 31 23:59:59 h b\nJan  1 00:00:00 h c",
            b"\x47[Feb 29 12:00:00] 1,5 a\nmore\n[17/06/09] 007 b\n",
            b"\x02{\"a\":\"x\\\"\",\"time\":1714564801.5}\nlevel=i ts=\"2024-05-01 12:00:00 CST\"\n#Date: 1\n",
            b"\x04INFO 13/05/24 12:00:01 a\n\x1b[1mWARN\x1b[0m 14/05/24 1:00:01 PM b\ntype=A msg=audit(1714564801.000:1)\n",
            b"\x052024-05-01T12:00:01Z stdout P a\n2024-05-01T12:00:02Z stdout F b\nI0501 12:00:03.25 c\n",
            b"\x851.2.3.4 - - [01/May/2024:12:00:03 +0200] \"GET\"\n INFO 2024-05-01T12:00Z\n",
        ],
    },
    Target {
        name: "csv",
        check: codecs::check_csv,
        seeds: &[
            b"\x03Title,,\n\na,b,c\r\n1,\"x\n\"\"y\"\"\",2024-05-01\n,,\n \"2\",5\" disk\n",
            b"\x07sep=;\na;b\n1.234,5;1,234\n",
            b"\x82\xff\xfea\0\t\0b\0\n\x001\0\t\x002\0",
        ],
    },
];

#[cfg(test)]
mod tests;
