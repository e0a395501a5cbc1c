/* Checks the names and values of the LARDER_ variables. A value is shown only where it is refused.
 */
#include "tools/options/variables.h"

#include <string.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"

#define PATIENCE_SECONDS 20

static int check_value(const void *variable)
{
	const enum option_id id = ((const struct variable *)variable)->option;

	return id < OPTION_COUNT ? !option_check_variable(id)
				 : !option_check_switch("LARDER_DISABLE");
}

/* Returns whether it is sound, or none of ours. */
static bool check_variable(struct doctor *doctor, const struct variable *variable)
{
	const bool has_form =
		variable->option < OPTION_COUNT || strcmp(variable->name, "LARDER_DISABLE") == 0;
	char text[DOCTOR_TEXT_MAX];

	if (variable->kind == VARIABLE_UNKNOWN) {
		snprintf(
			text, sizeof(text),
			*variable->suggestion
				? "did you mean " VARIABLE_START "%s?"
				: "unset it; each is named after a flag, as in 'larder fill --help'",
			variable->suggestion);
		doctor_say(doctor, VERDICT_FAIL, text,
			   "%s is not a variable of Larder's, so it does nothing", variable->name);
		return false;
	}
	if (!has_form || doctor_try(check_value, variable, PATIENCE_SECONDS, text) == 0)
		return true;
	doctor_say(doctor, VERDICT_FAIL, "correct it, or unset it", "%s", text);
	return false;
}

bool doctor_check_variables(struct doctor *doctor)
{
	bool all_sound = true;

	doctor->topic = "variables";
	for (char **item = environ; *item; item++) {
		const struct variable variable = variable_classify(*item);

		all_sound &= check_variable(doctor, &variable);
	}
	if (all_sound)
		doctor_ok(doctor,
			  "each " VARIABLE_START " variable is known, and has a sound value");
	return all_sound;
}
