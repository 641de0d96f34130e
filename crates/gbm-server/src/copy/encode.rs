//! Turns the rows of a result into the messages of `COPY ... TO STDOUT`.

use bytes::Buf;
use pgwire::api::results::FieldInfo;
use pgwire::messages::data::DataRow;

use super::statement::{BINARY_HEADER, CopyFormat, FormatKind};

impl CopyFormat {
    /// Returns what comes before the first row.
    pub fn encode_header(&self, columns: &[FieldInfo]) -> Vec<u8> {
        match self.kind {
            FormatKind::Binary => BINARY_HEADER.into(),
            _ if self.has_header => self.encode_line(columns.iter().map(|column| Some(column.name().as_bytes()))),
            _ => Vec::new(),
        }
    }

    /// The row's values must be in the binary format if the copy is, and otherwise text.
    pub fn encode_row(&self, row: &DataRow) -> Vec<u8> {
        let mut rest = &row.data[..];
        if self.kind == FormatKind::Binary {
            return [&row.field_count.to_be_bytes(), rest].concat();
        }
        // Each value follows its length, which is -1 for NULL.
        self.encode_line((0..row.field_count).map(|_| {
            let length = usize::try_from(rest.get_i32()).ok()?;
            rest.split_off(..length)
        }))
    }

    /// Returns what comes after the last row.
    pub fn encode_end(&self) -> Vec<u8> {
        if self.kind == FormatKind::Binary { (-1_i16).to_be_bytes().into() } else { Vec::new() }
    }

    fn encode_line<'a>(&self, values: impl Iterator<Item = Option<&'a [u8]>>) -> Vec<u8> {
        let mut line = Vec::new();
        for (position, value) in values.enumerate() {
            line.extend((position > 0).then_some(self.delimiter));
            match value {
                None => line.extend(&self.null),
                Some(value) if self.kind == FormatKind::Csv => self.add_csv_value(value, &mut line),
                Some(value) => self.add_text_value(value, &mut line),
            }
        }
        line.push(b'\n');
        line
    }

    fn add_csv_value(&self, value: &[u8], line: &mut Vec<u8>) {
        let is_special = |byte: &u8| [self.delimiter, self.quote, b'\n', b'\r'].contains(byte);
        // A line that has only `\.` would end the data.
        if value != self.null && value != br"\." && !value.iter().any(is_special) {
            return line.extend(value);
        }
        line.push(self.quote);
        for &byte in value {
            line.extend((byte == self.quote || byte == self.escape).then_some(self.escape));
            line.push(byte);
        }
        line.push(self.quote);
    }

    fn add_text_value(&self, value: &[u8], line: &mut Vec<u8>) {
        for &byte in value {
            match byte {
                b'\n' => line.extend(br"\n"),
                b'\r' => line.extend(br"\r"),
                b'\t' => line.extend(br"\t"),
                _ if byte == b'\\' || byte == self.delimiter => line.extend([b'\\', byte]),
                _ => line.push(byte),
            }
        }
    }
}
