//! Tells public addresses from those of special use, which a stranger's URL must not make this server visit.

use std::net::IpAddr;

/// IANA's special-purpose IPv4 blocks, with multicast and the reserved rest.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// The special-purpose blocks inside global unicast, by their first 32 bits. All else in IPv6 is special too.
const SPECIAL_V6: [(u32, u32); 4] = [(0x2001_0000, 23), (0x2001_0db8, 32), (0x2002_0000, 16), (0x3fff_0000, 20)];

pub fn is_public(address: IpAddr) -> bool {
    let within = |bits: u32, block: u32, length: u32| (bits ^ block) >> (32 - length) == 0;
    match address {
        IpAddr::V4(address) => {
            !SPECIAL_V4.iter().any(|(block, length)| within(address.to_bits(), u32::from_be_bytes(*block), *length))
        }
        IpAddr::V6(address) => {
            let bits = (address.to_bits() >> 96) as u32;
            within(bits, 0x2000_0000, 3) && !SPECIAL_V6.iter().any(|(block, length)| within(bits, *block, *length))
        }
    }
}

#[test]
fn special_addresses_are_not_public_and_their_neighbours_are() {
    let special = "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.2 169.254.0.1 172.31.255.255 192.0.0.8 192.0.2.1 192.168.0.1 \
                   198.19.0.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 64:ff9b::a00:1 fd00::1 fe80::1 ff02::1 2001::1 \
                   2001:db8::1 2002:a00:1:: 3fff::1";
    let public =
        "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.32.0.0 192.169.0.0 223.255.255.255 2001:200::1 2003::1";
    for (addresses, expected) in [(special, false), (public, true)] {
        addresses
            .split_whitespace()
            .for_each(|address| assert_eq!(is_public(address.parse().unwrap()), expected, "{address}"));
    }
}
