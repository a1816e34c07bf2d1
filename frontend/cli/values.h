/* The ways to read an option's value. Each comment gives the type of the field that it fills. */
#pragma once

#include "frontend/cli/options.h"

bool take_flag(const OptionUse *use);                   /* bool */
bool take_text(const OptionUse *use);                   /* const char * */
bool take_path(const OptionUse *use);                   /* const char *, made absolute */
bool take_another(const OptionUse *use);                /* an stb_ds array of const char * */
bool take_output(const OptionUse *use);                 /* OutputFile */
bool take_optional_size(const OptionUse *use);          /* Optional */
bool take_optional_positive_size(const OptionUse *use); /* Optional */
bool take_optional_count(const OptionUse *use);         /* Optional */
bool take_schedule(const OptionUse *use);               /* an stb_ds array of ScheduleInterval */
bool take_port(const OptionUse *use);                   /* Optional */
bool take_seconds(const OptionUse *use);                /* Optional, in nanoseconds */
bool take_frame_time(const OptionUse *use);             /* uint64_t, in nanoseconds */
bool take_page_size(const OptionUse *use);              /* unsigned */
bool take_positive_size(const OptionUse *use);          /* uint64_t */
bool take_positive_count(const OptionUse *use);         /* uint64_t */

bool take_choice(const OptionUse *use);      /* an enum */
bool take_choice_bool(const OptionUse *use); /* bool */
bool take_choice_name(const OptionUse *use); /* const char * */

/* These need no field. They add the row's tool, or the chosen ones, to the machine's options. */
bool take_tool(const OptionUse *use);        /* its argument is the value, if there is one */
bool take_tool_output(const OptionUse *use); /* the value names the file that it writes */
bool take_checks(const OptionUse *use);
/* The value of a check that `--check all` includes. */
enum {
    FINDS_BUGS = 1
};

bool take_cpu(const OptionUse *use);
bool take_traces(const OptionUse *use);
bool take_strace(const OptionUse *use);
bool take_allowance(const OptionUse *use);
bool take_denial(const OptionUse *use);
bool take_variables(const OptionUse *use);
bool take_unset_variables(const OptionUse *use);
bool take_help(const OptionUse *use);
bool take_whole_help(const OptionUse *use);
bool take_version(const OptionUse *use);
