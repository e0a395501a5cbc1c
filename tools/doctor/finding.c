/* Counts each finding of the doctor's, and prints it or collects it for the JSON. */
#include <stdarg.h>
#include <stdio.h>

#include "tools/doctor/doctor.h"
#include "tools/util/report.h"
#include "tools/util/text.h"

#define VERDICT_WIDTH 6
#define TOPIC_WIDTH 13

static const char *const verdict_words[VERDICT_COUNT] = {
	[VERDICT_OK] = "ok",
	[VERDICT_WARN] = "warn",
	[VERDICT_FAIL] = "fail",
};

static void print_finding(const char *topic, enum verdict verdict, const char *finding,
			  const char *remedy)
{
	printf("%-*s%-*s", VERDICT_WIDTH, verdict_words[verdict], TOPIC_WIDTH, topic);
	report_escaped(stdout, finding);
	if (remedy) {
		printf("\n%*sremedy: ", VERDICT_WIDTH + TOPIC_WIDTH, "");
		report_escaped(stdout, remedy);
	}
	putchar('\n');
	/* The next check may be slow, and its child process must not inherit unwritten output. */
	fflush(stdout);
}

static json_t *finding_json(const char *topic, enum verdict verdict, const char *finding,
			    const char *remedy)
{
	json_t *remedy_or_null = remedy ? text_json(remedy) : json_null();

	return json_pack("{ss ss so so}", "check", topic, "verdict", verdict_words[verdict],
			 "finding", text_json(finding), "remedy", remedy_or_null);
}

void doctor_say(struct doctor *doctor, enum verdict verdict, const char *remedy, const char *format,
		...)
{
	char finding[2 * DOCTOR_TEXT_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(finding, sizeof(finding), format, args);
	va_end(args);

	doctor->counts[verdict]++;
	if (doctor->findings)
		json_array_append_new(doctor->findings,
				      finding_json(doctor->topic, verdict, finding, remedy));
	else
		print_finding(doctor->topic, verdict, finding, remedy);
}
