//! Shortening text.

/// The start and the end of a text that is over `most` bytes, around a note of what is missing.
pub(crate) fn abridge(text: String, most: usize) -> String {
    /// Room for the note.
    const NOTE: usize = 64;
    if text.len() <= most {
        return text;
    }
    let kept = most.saturating_sub(NOTE);
    let (head, rest) = text.split_at(text.floor_char_boundary(kept - kept / 3));
    let (missing, tail) = rest.split_at(rest.ceil_char_boundary(rest.len() - kept / 3));
    format!("{head}\n[{} bytes are left out here]\n{tail}", missing.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_are_kept_and_no_character_is_split() {
        let text = format!("start{}end", "é€😀".repeat(200));
        for most in 100..140 {
            let short = abridge(text.clone(), most);
            assert!(short.len() <= most && short.starts_with("start") && short.ends_with("end"), "{short}");
        }
        assert_eq!(abridge(text.clone(), text.len()), text);
    }
}
