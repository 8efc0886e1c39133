//! Decodes a file's bytes into text.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use super::Fault;
use super::options::EncodingName;

/// The workbooks that Excel made before XLSX start with these bytes, and so do encrypted ones.
const OLD_WORKBOOK_START: &[u8] = b"\xd0\xcf\x11\xe0";

/// Decodes by the byte-order mark, or else by the requested encoding, or else as UTF-8.
pub fn decode(bytes: &[u8], requested: Option<EncodingName>) -> Result<Cow<'_, str>, Fault> {
    if bytes.starts_with(OLD_WORKBOOK_START) {
        return Err("This is an XLS workbook, or one with a password. Save it as XLSX or CSV.".into());
    }
    let (text, encoding, is_malformed) = requested.map_or(UTF_8, |name| name.0).decode(bytes);
    if is_malformed {
        let line =
            1 + with_line_feeds(&text).lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        return Err(format!(
            "line {line}: some of it is not {}. Save the file as \"CSV UTF-8\", or name its encoding, \
             as in --encoding windows-1252.",
            encoding.name()
        ));
    }
    if text.chars().take(2).any(|character| character == '\0') {
        return Err("line 1: it is not UTF-8. Name the file's encoding, as in --encoding utf-16le.".into());
    }
    Ok(text)
}

/// Makes every line end a line feed.
pub fn with_line_feeds(text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    if text.contains('\r') { text.replace('\r', "\n") } else { text }
}
