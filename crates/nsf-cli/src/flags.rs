//! Writes the parameters that the library's messages name as the command's flags.

use nsf_forecast::Mention;

/// `text` as one argument of a shell command.
fn quote_argument(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-.,/+:".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// `mention` as it is typed in a shell.
pub fn format_mention(mention: &Mention) -> String {
    match mention {
        Mention::Parameter(name) => format!("--{name}"),
        Mention::Argument(name, value) => format!("--{name} {}", quote_argument(value)),
        Mention::ListArgument(name, values) => format!("--{name} {}", quote_argument(&values.join(","))),
        Mention::Operation(name) => format!("nsf {name}"),
    }
}
