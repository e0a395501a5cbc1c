/*
 * Checks the names and the values of the LARDER_ variables. Some values are secrets, so a value is
 * shown only if the option parser refuses it.
 */
#include "tools/options/variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"

/* The other variables that have no flag take any text. */
static bool has_checkable_value(const struct variable *variable)
{
	return variable->option != OPTION_COUNT || strcmp(variable->name, VARIABLE_DISABLE) == 0;
}

/* This runs as a trial, so that the parser's message can become the finding. */
static int try_to_parse(const void *arg)
{
	const struct variable *variable = arg;
	bool is_valid;

	if (variable->option != OPTION_COUNT)
		is_valid = option_check_variable(variable->option);
	else
		is_valid = option_check_switch(VARIABLE_DISABLE);
	return is_valid ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void fail_unknown_variable(struct doctor *doctor, const struct variable *variable)
{
	const char *remedy =
		"unset it; Larder's variables are named after its options, which 'larder COMMAND --help' lists";
	char suggestion[DOCTOR_TEXT_MAX];

	if (*variable->suggestion) {
		snprintf(suggestion, sizeof(suggestion), "did you mean " VARIABLE_START "%s?",
			 variable->suggestion);
		remedy = suggestion;
	}
	doctor_say(doctor, VERDICT_FAIL, remedy,
		   "%s is not a variable of Larder's, so it does nothing", variable->name);
}

/* Returns true if the variable is valid, or has nothing to do with Larder. */
static bool check_variable(struct doctor *doctor, const struct variable *variable)
{
	char output[DOCTOR_TEXT_MAX];

	if (variable->kind == VARIABLE_UNKNOWN) {
		fail_unknown_variable(doctor, variable);
		return false;
	}
	if (!has_checkable_value(variable))
		return true;
	if (doctor_try(try_to_parse, variable, DOCTOR_TRY_SECONDS, output) == EXIT_SUCCESS)
		return true;
	doctor_say(doctor, VERDICT_FAIL, "correct it, or unset it", "%s", output);
	return false;
}

bool doctor_check_variables(struct doctor *doctor)
{
	bool all_valid = true;

	doctor->topic = "variables";
	for (char **setting = environ; *setting; setting++) {
		const struct variable variable = variable_classify(*setting);

		if (!check_variable(doctor, &variable))
			all_valid = false;
	}
	if (all_valid)
		doctor_ok(doctor,
			  "each " VARIABLE_START " variable is known, and has a valid value");
	return all_valid;
}
