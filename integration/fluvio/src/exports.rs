//! The functions that Fluvio's engine calls. Memory crosses this border as raw pointers, hence the `unsafe`.

use std::cell::RefCell;

use crate::module::Module;
use crate::params::Params;
use crate::{broker_log, protocol};

// The engine's numbers for a failed call.
const NOT_STARTED: i32 = -1;
const REFUSED_AT_START: i32 = -2;
const UNREADABLE_INPUT: i32 = -11;

thread_local! {
    /// What the engine is writing the next call's input to, or reading a refusal from.
    static EXCHANGE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static MODULE: RefCell<Option<Module>> = const { RefCell::new(None) };
}

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    /// Notes where the answer lies. The engine reads it, within bounds, after the call has returned.
    safe fn copy_records(start: *const u8, len: usize);
}

#[unsafe(no_mangle)]
extern "C" fn alloc(len: usize) -> *mut u8 {
    EXCHANGE.with_borrow_mut(|input| {
        input.resize(len, 0);
        input.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
extern "C" fn init(_input: *const u8, _len: usize, _version: u32) -> i32 {
    broker_log::install();
    EXCHANGE.with_borrow_mut(|exchange| {
        let pairs =
            protocol::read_params(exchange).ok_or_else(|| "the parameters are malformed, or over 32K".to_owned());
        match pairs.and_then(Params::new).and_then(Module::new) {
            Ok(module) => {
                MODULE.set(Some(module));
                0
            }
            Err(reason) => {
                tracing::error!("{reason}");
                *exchange = protocol::refusal(&reason);
                copy_records(exchange.as_ptr(), exchange.len());
                REFUSED_AT_START
            }
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn array_map(_input: *const u8, _len: usize, version: u32) -> i32 {
    EXCHANGE.with_borrow(|input| {
        MODULE.with_borrow_mut(|module| {
            let Some(module) = module else { return NOT_STARTED };
            let Some(input) = protocol::Input::read(input, version) else { return UNREADABLE_INPUT };
            let answer = module.answer(input);
            copy_records(answer.as_ptr(), answer.len());
            0
        })
    })
}
