//! Makes a server's seeds from a capture of packets, in the format pcap or pcapng. Each client's flow is one seed.

use anyhow::{Result, bail};
use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use pcap_parser::data::{PacketData, get_packetdata};
use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapError};
use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use wayfuzz_exec::Port;
use wayfuzz_protocol::messages;

/// How a capture starts: pcap in either byte order, with microseconds or nanoseconds, and pcapng.
const MAGIC_NUMBERS: [&[u8; 4]; 5] =
    [b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a"];
/// The most bytes of a block of the file, such as a packet.
const LARGEST_BLOCK: usize = 1 << 20;
/// A longer flow makes several seeds.
const MOST_MESSAGES: usize = 64;

/// The seeds in a capture.
pub struct Captured {
    pub seeds: Vec<Vec<u8>>,
    /// The port that they were sent to.
    pub port: u16,
}

pub fn is_capture(start: &[u8]) -> bool {
    start.first_chunk().is_some_and(|magic| MAGIC_NUMBERS.contains(&magic))
}

/// What one side of a connection has sent.
#[derive(Default)]
struct Flow {
    to_port: u16,
    /// Whether it began before the other side did.
    is_clients: bool,
    /// For TCP, the sequence number from which the others are counted.
    first_sequence: u32,
    /// The payloads by their place in the flow, each with whether it ends a message.
    parts: BTreeMap<i64, (Vec<u8>, bool)>,
}

/// The flows of one protocol, in the order in which they began.
#[derive(Default)]
struct Flows {
    is_udp: bool,
    all: Vec<Flow>,
    by_addresses: HashMap<(SocketAddr, SocketAddr), usize>,
}

/// Reads the flows to a port. If there are none, it takes those to the port that most clients went to, since a
/// capture is often of a server at its usual port. A file that is cut short gives the packets that it has.
pub fn read(file: impl std::io::Read + Send, port: Port) -> Result<Captured> {
    let mut flows = Flows { is_udp: port.is_udp(), ..Flows::default() };
    let Ok(mut reader) = pcap_parser::create_reader(LARGEST_BLOCK, file) else {
        bail!("its header is damaged")
    };
    let mut links = Vec::new();
    let mut was_refilled = false;
    loop {
        let length = match reader.next() {
            Ok((length, block)) => {
                packet_in(block, &mut links).iter().for_each(|packet| flows.add(packet));
                length
            }
            Err(PcapError::Incomplete(_)) if !was_refilled => {
                was_refilled = true;
                if reader.refill().is_err() {
                    break;
                }
                continue;
            }
            Err(_) => break,
        };
        was_refilled = false;
        reader.consume(length);
    }
    flows.into_seeds(port)
}

/// `links` has the kind of each interface that the capture has described so far.
fn packet_in<'a>(block: PcapBlockOwned<'a>, links: &mut Vec<Linktype>) -> Option<SlicedPacket<'a>> {
    match &block {
        PcapBlockOwned::LegacyHeader(header) => links.push(header.network),
        PcapBlockOwned::NG(Block::InterfaceDescription(interface)) => links.push(interface.linktype),
        PcapBlockOwned::NG(Block::SectionHeader(_)) => links.clear(),
        _ => {}
    }
    let (bytes, interface) = match block {
        PcapBlockOwned::Legacy(packet) => (packet.data, 0),
        PcapBlockOwned::NG(Block::EnhancedPacket(packet)) => (packet.data, packet.if_id),
        PcapBlockOwned::NG(Block::SimplePacket(packet)) => (packet.data, 0),
        _ => return None,
    };
    match get_packetdata(bytes, *links.get(interface as usize)?, bytes.len())? {
        PacketData::L2(frame) => SlicedPacket::from_ethernet(frame).ok(),
        PacketData::L3(_, packet) => SlicedPacket::from_ip(packet).ok(),
        _ => None,
    }
}

impl Flows {
    fn add(&mut self, packet: &SlicedPacket) {
        let (from, to): (IpAddr, IpAddr) = match &packet.net {
            Some(NetSlice::Ipv4(ip)) => {
                (ip.header().source_addr().into(), ip.header().destination_addr().into())
            }
            Some(NetSlice::Ipv6(ip)) => {
                (ip.header().source_addr().into(), ip.header().destination_addr().into())
            }
            _ => return,
        };
        match &packet.transport {
            Some(TransportSlice::Udp(udp)) if self.is_udp => {
                let flow = self.flow(
                    (from, udp.source_port()).into(),
                    (to, udp.destination_port()).into(),
                    0,
                    false,
                );
                flow.parts.insert(flow.parts.len() as i64, (udp.payload().to_vec(), true));
            }
            Some(TransportSlice::Tcp(tcp)) if !self.is_udp => {
                let (from, to) = ((from, tcp.source_port()).into(), (to, tcp.destination_port()).into());
                let flow = self.flow(from, to, tcp.sequence_number(), tcp.syn());
                let place = tcp.sequence_number().wrapping_sub(flow.first_sequence) as i32;
                let part = flow.parts.entry(place.into()).or_default();
                if tcp.payload().len() > part.0.len() {
                    *part = (tcp.payload().to_vec(), tcp.psh());
                }
            }
            _ => {}
        }
    }

    /// `opens` is set for a packet that opens a connection, which may have the addresses of an earlier one.
    fn flow(&mut self, from: SocketAddr, to: SocketAddr, sequence: u32, opens: bool) -> &mut Flow {
        let known = self.by_addresses.get(&(from, to)).copied();
        let index = known
            .filter(|&index| !opens || self.all[index].first_sequence == sequence)
            .unwrap_or_else(|| {
                let is_reply =
                    self.by_addresses.get(&(to, from)).is_some_and(|&other| self.all[other].is_clients);
                self.all.push(Flow {
                    to_port: to.port(),
                    is_clients: !is_reply,
                    first_sequence: sequence,
                    ..Flow::default()
                });
                self.by_addresses.insert((from, to), self.all.len() - 1);
                self.all.len() - 1
            });
        &mut self.all[index]
    }

    fn into_seeds(self, wanted: Port) -> Result<Captured> {
        let mut clients = BTreeMap::<u16, usize>::new();
        for flow in self.all.iter().filter(|flow| flow.parts.values().any(|(bytes, _)| !bytes.is_empty())) {
            if flow.is_clients || flow.to_port == wanted.number {
                *clients.entry(flow.to_port).or_default() += 1;
            }
        }
        let busiest = clients.into_iter().max_by_key(|&(port, clients)| (port == wanted.number, clients));
        let Some((port, _)) = busiest else {
            bail!("no client in it sends anything over {}", if self.is_udp { "UDP" } else { "TCP" })
        };
        let flows = self.all.iter().filter(|flow| flow.to_port == port);
        let seeds_of = |flow: &Flow| {
            Vec::from_iter(flow.messages(self.is_udp).chunks(MOST_MESSAGES).map(messages::join))
        };
        Ok(Captured { seeds: flows.flat_map(seeds_of).collect(), port })
    }
}

impl Flow {
    /// Over TCP a message ends where the sender has pushed it out. What was sent again counts once.
    fn messages(&self, is_udp: bool) -> Vec<Vec<u8>> {
        if is_udp {
            return self.parts.values().map(|(bytes, _)| bytes.clone()).collect();
        }
        let mut messages = vec![Vec::new()];
        let mut end = i64::MIN;
        for (&place, (bytes, is_pushed)) in &self.parts {
            let repeated = (end.max(place) - place) as usize;
            messages.last_mut().into_iter().for_each(|message| message.extend(bytes.iter().skip(repeated)));
            end = end.max(place + bytes.len() as i64);
            messages.extend(is_pushed.then(Vec::new));
        }
        messages.retain(|message| !message.is_empty());
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use etherparse::PacketBuilder;
    use proptest::prelude::*;

    /// A pcap file of TCP over Ethernet. Each packet has its two ports, its sequence number and its payload.
    fn capture(packets: &[(u16, u16, u32, &[u8])]) -> Vec<u8> {
        let mut file = [0xa1b2c3d4u32, 0x0004_0002, 0, 0, 65535, 1].map(u32::to_le_bytes).concat();
        for &(from, to, sequence, payload) in packets {
            let mut frame = Vec::new();
            let headers = PacketBuilder::ethernet2([1; 6], [2; 6]).ipv4([127, 0, 0, 1], [127, 0, 0, 1], 64);
            headers.tcp(from, to, sequence, 1000).psh().write(&mut frame, payload).unwrap();
            file.extend([0, 0, frame.len() as u32, frame.len() as u32].map(u32::to_le_bytes).concat());
            file.extend(frame);
        }
        file
    }

    #[test]
    fn a_capture_at_another_port_gives_what_its_clients_sent() {
        let file = capture(&[
            (5000, 21, 1, b"USER a\n"),
            (21, 5000, 9, b"331\n"),
            (5001, 21, 7, b"QUIT\n"),
            (5000, 21, 8, b"PASS b\n"),
        ]);
        let captured = read(&file[..], "2121/tcp".parse().unwrap()).unwrap();
        assert_eq!(
            (captured.port, captured.seeds),
            (21, vec![b"USER a\n<<>>\nPASS b\n".to_vec(), b"QUIT\n".to_vec()])
        );
        assert!(read(&file[..], "21/udp".parse().unwrap()).is_err());
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn segments_give_their_messages_in_any_order_and_however_often(
            sent in proptest::collection::vec("[a-z]{1,9}", 1..6), first: u32, repeats: Vec<proptest::sample::Index>
        ) {
            let starts = sent.iter().scan(first, |next, it| Some(std::mem::replace(next, next.wrapping_add(it.len() as u32))));
            let segments = Vec::from_iter(starts.zip(&sent).map(|(start, message)| (5000, 80, start, message.as_bytes())));
            let packets = Vec::from_iter(repeats.iter().map(|index| *index.get(&segments)).chain(segments.iter().copied()));
            prop_assert_eq!(read(&capture(&packets)[..], "80/tcp".parse().unwrap()).unwrap().seeds, [messages::join(&sent)]);
        }
    }
}
