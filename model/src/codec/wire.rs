//! Protobuf's framing: a message is a run of numbered records. prost reads only messages known at compile time.

use super::DecodeError::{self, Protobuf};

type Result<T> = std::result::Result<T, DecodeError>;

const TRUNCATED: DecodeError = Protobuf("unexpected EOF");
const WRONG_WIRE_TYPE: DecodeError = Protobuf("a field has the wrong wire type");

/// The records that are still to be read.
#[derive(Clone, Copy)]
pub(super) struct Message<'a>(pub &'a [u8]);

#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Number(u64),
    Bytes(&'a [u8]),
    Double(f64),
    /// Four bytes, which no field of the API uses.
    Fixed,
}

impl<'a> Message<'a> {
    /// The last record with this number, which is the one that counts.
    pub fn get(mut self, wanted: u64) -> Result<Option<Payload<'a>>> {
        self.try_fold(None, |found, record| {
            record.map(|(tag, payload)| if tag == wanted { Some(payload) } else { found })
        })
    }

    pub fn number(self, tag: u64) -> Result<u64> {
        self.get(tag)?.map_or(Ok(0), Payload::number)
    }

    pub fn bytes(self, tag: u64) -> Result<&'a [u8]> {
        self.get(tag)?.map_or(Ok(&[]), |payload| Ok(payload.message()?.0))
    }

    pub fn text(self, tag: u64) -> Result<&'a str> {
        Payload::Bytes(self.bytes(tag)?).text()
    }

    pub fn take_number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.0.split_off_first().ok_or(TRUNCATED)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok(number);
            }
        }
        Err(Protobuf("integer overflow"))
    }

    fn take_bytes(&mut self, count: u64) -> Result<&'a [u8]> {
        usize::try_from(count).ok().and_then(|count| self.0.split_off(..count)).ok_or(TRUNCATED)
    }

    fn take_record(&mut self) -> Result<(u64, Payload<'a>)> {
        let key = self.take_number()?;
        let payload = match key & 7 {
            0 => Payload::Number(self.take_number()?),
            1 => Payload::Double(f64::from_le_bytes(self.take_bytes(8)?.try_into().map_err(|_| TRUNCATED)?)),
            2 => Payload::Bytes(self.take_number().and_then(|count| self.take_bytes(count))?),
            5 => self.take_bytes(4).map(|_| Payload::Fixed)?,
            // Among these are groups, which can nest without bound and which Kubernetes never sends.
            _ => return Err(Protobuf("illegal wire type")),
        };
        Ok((key >> 3, payload))
    }
}

impl<'a> Iterator for Message<'a> {
    type Item = Result<(u64, Payload<'a>)>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.take_record())
    }
}

impl<'a> Payload<'a> {
    pub fn number(self) -> Result<u64> {
        if let Self::Number(number) = self { Ok(number) } else { Err(WRONG_WIRE_TYPE) }
    }

    pub fn double(self) -> Result<f64> {
        if let Self::Double(number) = self { Ok(number) } else { Err(WRONG_WIRE_TYPE) }
    }

    pub fn message(self) -> Result<Message<'a>> {
        if let Self::Bytes(bytes) = self { Ok(Message(bytes)) } else { Err(WRONG_WIRE_TYPE) }
    }

    pub fn text(self) -> Result<&'a str> {
        str::from_utf8(self.message()?.0).map_err(|_| Protobuf("a string is not UTF-8"))
    }
}
