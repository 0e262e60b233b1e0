//! The parameters that a consumer or connector gives the module.

/// Just under what Fluvio's consumer asks for unless told otherwise.
const DEFAULT_MAX_BYTES: usize = 1 << 20;
const MAX_BYTES: std::ops::RangeInclusive<usize> = 1 << 10..=256 << 20;

pub struct Params {
    /// The transforms, as TOML.
    pub config: String,
    /// The most that one call may return.
    pub max_bytes: usize,
    /// The value of the record that is returned for a batch that releases nothing.
    pub filler: Option<String>,
    /// Whether offsets that were never fed stop the module.
    pub check_offsets: bool,
}

impl Params {
    pub fn new(pairs: Vec<(&str, &str)>) -> Result<Params, String> {
        let mut params =
            Params { config: String::new(), max_bytes: DEFAULT_MAX_BYTES, filler: None, check_offsets: true };
        for (name, value) in pairs {
            match name {
                "config" => params.config = value.to_owned(),
                "filler" => params.filler = Some(value.to_owned()),
                "max_bytes" => {
                    params.max_bytes = value.trim().parse().ok().filter(|bytes| MAX_BYTES.contains(bytes)).ok_or_else(|| {
                        format!(
                            "`max_bytes` is {value:?}; give the consumer's own limit, as a number of bytes from {} to {}",
                            MAX_BYTES.start(),
                            MAX_BYTES.end()
                        )
                    })?;
                }
                "check_offsets" => {
                    params.check_offsets =
                        value.trim().parse().map_err(|_| format!("`check_offsets` is {value:?}; use true or false"))?;
                }
                _ => {
                    return Err(format!(
                        "there is no parameter {name:?}; use `config` (the transforms, as TOML), `max_bytes`, `filler` or \
                         `check_offsets`"
                    ));
                }
            }
        }
        if !params.config.contains('=') {
            return Err(
                "the parameter `config` must hold the TOML itself, as in -e config=\"$(cat reorder.toml)\"".to_owned()
            );
        }
        Ok(params)
    }
}
