//! The port of `--socket`.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use wayfuzz_protocol::message::Transport;

/// The port at which a server gets its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    /// Its number.
    pub number: u16,
    /// Its protocol. If this is not set, it is the first for which the server binds the port.
    pub transport: Option<Transport>,
}

impl Port {
    /// Whether its protocol is known to be UDP.
    pub fn is_udp(&self) -> bool {
        self.transport == Some(Transport::Udp)
    }

    /// The same number, for TCP in place of UDP, or the other way round.
    pub fn with_other_transport(self) -> Port {
        Port { transport: Some(if self.is_udp() { Transport::Tcp } else { Transport::Udp }), ..self }
    }
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Port, &'static str> {
        const FORM: &str = "give a number from 1 to 65535, which /tcp or /udp may follow";
        let text = text.trim().to_ascii_lowercase();
        let (number, transport) = match text.split_once('/') {
            None => (&text[..], None),
            Some((number, "tcp")) => (number, Some(Transport::Tcp)),
            Some((number, "udp")) => (number, Some(Transport::Udp)),
            Some(_) => return Err(FORM),
        };
        Ok(Port { number: number.parse().ok().filter(|&number| number > 0).ok_or(FORM)?, transport })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let suffix = match self.transport {
            None => "",
            Some(Transport::Tcp) => "/tcp",
            Some(Transport::Udp) => "/udp",
        };
        write!(f, "{}{suffix}", self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_port_reads_as_it_is_written_and_other_text_is_refused(number in 0..70_000u32, suffix in "|/tcp|/UDP|/|/ip") {
            let text = format!("{number}{suffix}");
            let is_valid = (1..=65_535).contains(&number) && suffix != "/" && suffix != "/ip";
            let written = text.parse::<Port>().ok().map(|port| port.to_string());
            prop_assert_eq!(written, is_valid.then(|| text.to_lowercase()));
        }
    }
}
